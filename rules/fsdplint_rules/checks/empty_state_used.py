from collections.abc import Iterator
from dataclasses import replace

from fsdplint_rules.conditions import ALWAYS, Condition, Rank
from fsdplint_rules.facts import At, Collective, Facts, FileOp, How, Restore, Sink, State, TrainerRun, Use, Wrap
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Enclose, Fix, Part, Replace
from fsdplint_rules.payloads import shared, stored
from fsdplint_rules.places import Site
from fsdplint_rules.preconditions import ONLY_MENDS
from fsdplint_rules.repairs.parts import first_of
from fsdplint_rules.timeline import before, same, together
from fsdplint_rules.wording import who


def check(facts: Facts) -> Iterator[Hit]:
    for hit in _uses(facts):
        if hit.message == "always":
            yield hit
        elif facts.job.world_size != 1:
            doubts: tuple[str, ...] = () if _has_ranks(facts, hit.at) else ("several ranks run this code",)
            if hit.message == "written" and Rank.PEER not in hit.at.when.ranks:
                doubts += ("the nodes share a file system",)
            yield replace(hit, assumptions=doubts)


def _has_ranks(facts: Facts, at: At) -> bool:
    """The gather itself shows nothing: a library's code also makes it for callers of one process."""
    starts = [event for event in facts.of(Collective) if event.op in ("start", "launch")]
    signs = (event.at for event in (*starts, *facts.of(Wrap), *facts.of(TrainerRun)))
    return facts.job.live or any(sign.entry == at.entry and together(sign.when, at.when) for sign in signs)


def _uses(facts: Facts) -> Iterator[Hit]:
    for restore in facts.of(Restore):
        if restore.state and not restore.broadcast and not _synced_later(facts, restore):
            yield from _judge("restored", restore.state, restore.at)
    for use in facts.of(Use):
        if use.how is How.INDEX and isinstance(use.value, State):
            message = "indexed" if use.value.empty_on.by_rank else "always"
            yield from (replace(hit, fix=_tolerate(use.at.site)) for hit in _judge(message, use.value, use.at))
    for entry in stored(facts, State):
        save = entry.save
        writes = [op.at for op in facts.of(FileOp) if op.op == "write" and op.at.site == save.at.site]
        if save.sink is Sink.TORCH and shared(save.path):
            for at in [at for at in writes if at.chain == save.at.chain] or [save.at]:
                hits = _judge("written", entry.value, replace(at, when=at.when & entry.at.when))
                yield from (replace(hit, path=entry.item.path, cause=("write", save.at.site)) for hit in hits)


def _judge(message: str, state: State, at: At) -> Iterator[Hit]:
    empty: Condition = state.empty_on & at.when
    since_taken = at.when.tests - (state.taken.when if state.taken else ALWAYS).tests
    if empty.possible and not any(test.may_hide_rank for test in since_taken):
        source = state.taken.site if state.taken else None
        yield Hit(message, at, {"ranks": who(empty)}, notes=((source, f"this is empty on {who(state.empty_on)}"),))


def _synced_later(facts: Facts, restore: Restore) -> bool:
    """A lenient load of nothing does no harm when a wrap then sends rank 0's weights to all."""
    wraps = (wrap for wrap in facts.of(Wrap) if same(wrap.model, restore.target) and before(restore.at, wrap.at))
    return restore.strict is not True and any(wrap.syncs is not False for wrap in wraps)


def _tolerate(site: Site | None) -> Fix | None:
    if site is None:
        return None
    holder = Part(site, ("receiver",))
    delete = Replace(Part(site, ("del", "statement")), "{0}.pop({1}, None)", (holder, Part(site, ("index", "string"))))
    # Any other index may be a list's, whose `pop` takes no default.
    tested = (Enclose(site, "if {0}:", (holder, Part(site, steps))) for steps in (("call:pop", "alone"), ("del",)))
    return Fix("Remove the entry only where there is one", (first_of(delete, *tested),), (ONLY_MENDS,))
