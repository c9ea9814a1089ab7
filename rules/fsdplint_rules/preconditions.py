"""What the facts must show for a fix to be safe. A fix that names no precondition is unsafe.

A rule picks the preconditions that its fix needs, and `reviewed` adds those that every fix needs. What only the source
text can show is in the linter's `fixing/preconditions.py`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from fsdplint_rules.conditions import Rank, spelled_out
from fsdplint_rules.facts import (
    At,
    Collective,
    Event,
    Facts,
    Framework,
    How,
    Load,
    Model,
    Save,
    Shutdown,
    Snapshot,
    State,
    TrainerRun,
    Use,
    Wrap,
    Wrapper,
)
from fsdplint_rules.intents import Fix, Hoist, Part, Precondition, Require, Route, leaves
from fsdplint_rules.payloads import Stored, pair, readers, rejecting_reader, stored
from fsdplint_rules.places import Site
from fsdplint_rules.timeline import before, same

# Nothing is left to show: the edit runs only where the fault does, or its intents say what the source must be like.
ONLY_MENDS = Precondition(True, "")

_NO_MEETING = ("?", "start", "launch", "log")


def reviewed(facts: Facts, fix: Fix, assumptions: Sequence[str]) -> Fix | None:
    """The fix with what else is in doubt, or None if it adds a collective that some rank may miss."""
    doubts = ["the finding rests on an assumption"] if assumptions else []
    routes: list[Route] = []
    for intent in leaves(fix.intents):
        if isinstance(intent, Hoist):
            routes += [_route(facts, at) for at in passes(facts, intent.call)]
            barriers = (
                each.at for each in facts.of(Collective) if each.at.site == intent.call and each.op == "barrier"
            )
            if any(not at.when.on(Rank.MAIN).possible for at in barriers):
                doubts.append("if rank 0 is meant to go first, its barrier belongs below its work")
        elif served := getattr(intent, "collective", None):
            for at in passes(facts, served.site, served):
                met = _meetings(facts, at)
                tests = at.when.tests.difference(*(other.when.tests for other in met))
                differ = any(test.may_hide_rank or test.local in ("data", "clock", "signal") for test in tests)
                if differ or at.guards != served.guards or (at.when.by_rank and not served.when.by_rank):
                    return None
                if not (at.whole or met):
                    doubts.append("every rank must call this function")
                routes.append(_route(facts, at))
    return replace(doubted(fix, *doubts), routes=tuple(dict.fromkeys(routes)))


def doubted(fix: Fix, *doubts: str) -> Fix:
    failed = (Precondition(False, doubt) for doubt in doubts)
    return replace(fix, preconditions=tuple(dict.fromkeys((*fix.preconditions, *failed))))


def passes(facts: Facts, site: Site | None, known: At | None = None) -> list[At]:
    """One event of a call for each of its callers. A call's write on rank 0 alone does not stand for it."""
    found = sorted((event.at for event in facts.events if event.at.site == site), key=lambda at: at.when.by_rank)
    by_caller: dict[object, At] = {}
    for at in [known, *found] if known else found:
        by_caller.setdefault((at.entry, at.chain), at)
    return list(by_caller.values())


def fails_today(holds: bool, otherwise: str) -> Precondition:
    """No run gets past the faulty code, so none can change, and none has left a checkpoint."""
    return Precondition(holds, otherwise)


def has_no_working_reader(facts: Facts, entry: Stored[object], otherwise: str) -> Precondition:
    """The load in view rejects the file, and no load in the project takes pickled objects."""
    found = rejecting_reader(facts, entry)
    return Precondition(found is not None and not found.assumptions and not facts.job.unpickles, otherwise)


def is_read_in_view(facts: Facts, save: Save, otherwise: str) -> Precondition:
    """A load is known to read this very file, so that both sides change together."""
    return Precondition(any(not found.assumptions for found in readers(facts, save)), otherwise)


def adds_no_gather(holds: bool) -> Precondition:
    return Precondition(holds, "it gathers the whole model, which needs memory")


def is_in_plain_view(*calls: tuple[Site | None, At]) -> Precondition:
    """Each site is the event's own call, and not that of a helper, which may do more."""
    return Precondition(all(site == at.site for site, at in calls), "all else that the helper does changes places too")


def has_one_caller(events: Iterable[Event], otherwise: str) -> Precondition:
    return Precondition(len({(event.at.entry, event.at.chain) for event in events}) == 1, otherwise)


def keeps_the_keys(facts: Facts, wrap: Wrap) -> Precondition:
    """Fabric's wrapper and FSDP1's pass on attributes and state dict keys. Accelerate's DDP hides both."""
    hides = any(_hides_the_module(other.model) for other in facts.of(Wrap) if other.at.site == wrap.at.site)
    return Precondition(not hides, "under DDP the state dict's keys gain `module.`, and own attributes need `.module`")


def _hides_the_module(model: Model) -> bool:
    return model.framework is not Framework.FABRIC and model.wrapper not in (Wrapper.FSDP1, Wrapper.FSDP2, Wrapper.NONE)


def stays_in_view(facts: Facts, wrap: Wrap) -> Precondition:
    """No other function, and no file, gets the module. Sharded, it fails today wherever it goes."""
    model = wrap.model
    pickled = any(entry.pickled and same(entry.value, model) for entry in stored(facts, Model))
    uses = (use for use in facts.of(Use) if same(use.value, model) and before(wrap.at, use.at))
    handed = any(use.how is How.ESCAPE or use.at.chain != wrap.at.chain for use in uses)
    sharded = all(each.model.wrapper is Wrapper.FSDP1 for each in facts.of(Wrap) if each.at.site == wrap.at.site)
    return Precondition(not pickled and (sharded or not handed), "other code gets the wrapper in place of the module")


def can_be_set_up_apart(facts: Facts, wrap: Wrap) -> Precondition:
    wrappers = {other.model.wrapper for other in facts.of(Wrap) if other.at.site == wrap.at.site}
    together = wrappers & {None, Wrapper.DEEPSPEED, Wrapper.ZERO3}
    return Precondition(not together, "DeepSpeed needs the model and its optimizer in one call")


def is_not_fitted_again(runs: Iterable[TrainerRun]) -> Precondition:
    afresh = any(run.stage == "fit" and not run.resumes for run in runs)
    return Precondition(not afresh, "a second `fit` goes on from the weights of the first")


def shares_a_reader(facts: Facts, save: Save) -> bool:
    """Whether a load of this save, which a fix would change too, also reads files that other code writes."""
    saves = [other for other in facts.of(Save) if other.at.site == save.at.site]
    sites = {found.load.at.site for found in readers(facts, save)}
    loads = (load for load in facts.of(Load) if load.at.site in sites)
    return any(not any(pair(facts, other, load) for other in saves) for load in loads)


def is_filled_in_place(facts: Facts, site: Site) -> bool:
    """Whether a state that is taken here serves a load as its template."""
    states = [event.state for event in facts.of(Snapshot) if event.at.site == site]
    templates = (item.value for load in facts.of(Load) for item in load.items if isinstance(item.value, State))
    return any(same(template, state) for template in templates for state in states)


def process_group(facts: Facts, at: At) -> At | None:
    """Where the default group, which still exists at this event, was made."""
    if any(before(end.at, at) for end in facts.of(Shutdown)):
        return None
    starts = (event.at for event in facts.of(Collective) if event.makes_default_group)
    return next((start for start in starts if start.order < at.order and at.when.implies(start.when)), None)


def has_always_run(earlier: At, at: At) -> Iterator[Require]:
    """The analysis takes a job to have several ranks, and so misses that `if world_size > 1:` can skip a call."""
    shared = _in_common(earlier.chain, at.chain)
    return (Require(Part(site, ("always",))) for site in (*earlier.chain[shared:], earlier.site) if site)


def _meetings(facts: Facts, at: At) -> list[At]:
    """The collectives of all ranks in every run that gets here. Ranks already have to agree on what leads to those."""
    events = (event.at for event in facts.of(Collective) if event.op not in _NO_MEETING and not event.group)
    return [
        other for other in events if other.entry == at.entry and not other.when.by_rank and at.when.implies(other.when)
    ]


def _route(facts: Facts, at: At) -> Route:
    way = (*at.chain, at.site)
    shared = (_in_common(way, (*other.chain, other.site)) for other in _meetings(facts, at))
    tests = sorted(spelled_out(at.when).tests, key=lambda test: test.level)
    return Route(at.site, at.chain, max(shared, default=0), at.whole, tuple(each.site for each in tests if each.site))


def _in_common(first: Sequence[Site | None], second: Sequence[Site | None]) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))))
