from collections.abc import Iterator
from dataclasses import replace

from fsdplint_rules.facts import At, Facts, Model, Optimizer, Restore, Scheduler, Snapshot, State, Step
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Fix, Insert, Part, Require
from fsdplint_rules.payloads import Stored, stored
from fsdplint_rules.places import Site
from fsdplint_rules.preconditions import has_one_caller, is_filled_in_place
from fsdplint_rules.repairs.parts import rewrite
from fsdplint_rules.timeline import before, can_follow, same, shares_loop, steps_of, training_steps
from fsdplint_rules.wording import noun


def check(facts: Facts) -> Iterator[Hit]:
    entries = list(stored(facts, State))
    for entry in entries:
        yield from _stale(facts, entry, entries)
        yield from _aliased(facts, entry.value, entry.at, "it is saved here")
    for restore in facts.of(Restore):
        if restore.state is not None:
            yield from _aliased(facts, restore.state, restore.at, "it is restored here")


def _changes(facts: Facts, state: State) -> list[Step]:
    if isinstance(state.owner, Model):
        return training_steps(facts, state.owner.id)
    return steps_of(facts, state.owner) if isinstance(state.owner, Optimizer | Scheduler) else []


def _stale(facts: Facts, entry: Stored[State], entries: list[Stored[State]]) -> Iterator[Hit]:
    state, taken = entry.value, entry.value.taken
    if taken is None or state.live is not False or state.copied:
        return
    if isinstance(state.owner, Model) and not (state.owner.wrapper and state.owner.wrapper.flat):
        return
    changes = [step.at for step in _changes(facts, state)]
    if any(before(step, taken) or shares_loop(step, taken) for step in changes):
        return
    # Beside a newer snapshot, this one is the initial state on purpose, or a default that training replaces.
    others = [other.value.taken for other in entries if same(other.value.owner, state.owner)]
    if any(other and other.site != taken.site and before(taken, other) for other in others):
        return
    for step in changes:
        if before(taken, step) and can_follow(step, entry.at):
            notes = ((step.site, "training goes on here"), (entry.at.site, "it is saved here"))
            values, fix = {"kind": noun(state.owner)}, _retake(state, taken, entry.at)
            yield Hit("stale", entry.at, values, taken.site, notes, path=entry.item.path, fix=fix)
            return


def _retake(state: State, taken: At, saved: At) -> Fix | None:
    gathers = isinstance(state.owner, Model) or state.source == "getter"
    anchor = saved.guards[0] if gathers and saved.guards else saved.site
    if taken.site is None or anchor is None or taken.chain != saved.chain:
        return None
    again = Insert(anchor, "{0}", (Part(taken.site, ("statement", "assignment")),), True, saved if gathers else None)
    return Fix("Take the state again before each save; the whole statement is repeated", (again,))


def _aliased(facts: Facts, state: State, used: At, how: str) -> Iterator[Hit]:
    taken = state.taken
    if taken is None or not state.live or not isinstance(state.owner, Model):
        return
    for step in _changes(facts, state):
        # Taken in some passes of the training loop, and used after it.
        loops = set(taken.loops) & set(step.at.loops) - set(used.loops)
        deciding = taken.when.tests - step.at.when.tests
        if loops and deciding and before(taken, used) and can_follow(taken, step.at):
            notes = ((step.at.site, "training goes on here"), (used.site, how))
            by_result = any(test.local == "data" for test in deciding)
            copy = _keep_a_copy(facts, state, taken.site) if taken.site else None
            yield Hit(
                "alias", replace(taken, when=taken.when & used.when), notes=notes, warning=not by_result, fix=copy
            )
            return


def _keep_a_copy(facts: Facts, state: State, site: Site) -> Fix | None:
    if state.source == "parameters" or is_filled_in_place(facts, site):
        return None
    alone = has_one_caller(
        (each for each in facts.of(Snapshot) if each.at.site == site), "other callers get a copy too"
    )
    best = Require(Part(site, ("compared",)), "a later save then has the weights of this step, and not the newest")
    unopened = Require(Part(site, ("unopened",)), "a change to its tensors then no longer reaches the model")
    return Fix("Keep a copy", (best, unopened, rewrite(site, "{{copy.deepcopy}}({0})")), (alone,))
