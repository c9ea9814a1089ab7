from collections.abc import Iterator

from fsdplint_rules.conditions import Rank, any_of
from fsdplint_rules.facts import At, Facts, FileOp, Layout, Save, State, Wrap
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Enclose, Fix
from fsdplint_rules.payloads import stored
from fsdplint_rules.preconditions import process_group
from fsdplint_rules.races import CHANGES, meetings_around, reaches_all, takes_turns
from fsdplint_rules.repairs.process_group import HAS_GROUP, RANK, with_group
from fsdplint_rules.timeline import together

_ERRORS = {"mkdir": "`FileExistsError`", "link": "`FileExistsError`"}
_MAX_WRAPS = 6  # a union of many conditions can grow without bound
_CALLED_BY_ALL = "every rank calls this function, with the same path"


def check(facts: Facts) -> Iterator[Hit]:
    if facts.job.world_size == 1:
        return
    reported: set[tuple[int, str]] = set()
    for op in facts.of(FileOp):
        names = {(op.at.entry, path.text) for path in (op.path, op.source) if path}
        if op.op in CHANGES and not op.tolerant and _is_shared(op) and (hit := _hit(facts, op)):
            # Writing a temporary file and renaming it is one fault.
            if reported.isdisjoint(names):
                yield hit
            reported |= names


def _is_shared(op: FileOp) -> bool:
    # A test that only rank 0 makes, as before it leaves early, keeps no other rank away.
    peers = op.at.when.on(Rank.PEER)
    tests = (peers if peers.possible else op.at.when).tests
    if op.path.per_rank is not False or op.path.unstable or any(test.may_hide_rank for test in tests):
        return False
    if op.op == "rename" and op.source and (op.source.per_rank is not False or op.source.unstable):
        return False  # each rank publishes a whole file of its own
    return op.at.whole or not op.path.nameless


def _hit(facts: Facts, op: FileOp) -> Hit | None:
    at, when = op.at, op.at.when
    main = when.on(Rank.MAIN)
    twin = when.by_rank and _twin(facts, op) and main.possible
    everyone = reaches_all(at) or twin or _lets_sharded_ranks_in(facts, at)
    per_node = main.possible and when.on(Rank.REMOTE) is main and not when.on(Rank.PEER).possible
    if not (everyone or per_node) or takes_turns(facts, at):
        return None
    values = {"call": op.call or op.op, "error": _ERRORS.get(op.op, "`FileNotFoundError`")}
    cause = ("write", at.site)
    if not everyone or op.path.per_local_rank:
        return Hit("per-node", at, values, warning=True, cause=cause) if op.op != "mkdir" or everyone else None
    meetings = meetings_around(facts, at)
    if not meetings and not twin and not _tells_ranks_apart(facts, at):
        return None
    saved = any(save.at.site == at.site for save in facts.of(Save))
    parts = [
        entry for entry in stored(facts, State) if entry.at.site == at.site and entry.value.layout is Layout.SHARDED
    ]
    if parts and at.whole:
        return Hit("shards", at, values, cause=parts[0].cause)
    certain = twin or any(when.implies(met.at.when) or met.at.when.implies(when) for met in meetings)
    return Hit(
        "write" if op.op == "write" else "change",
        at,
        values,
        notes=tuple((met.at.site, "all ranks run this code") for met in meetings[:1]),
        warning=not certain or (op.op == "write" and not saved),
        fix=_guard(facts, at) if saved else None,
        cause=cause,
        assumptions=() if at.whole else (_CALLED_BY_ALL,),
    )


def _lets_sharded_ranks_in(facts: Facts, at: At) -> bool:
    """`sharded or rank == 0` is the right test around a gather, but not around the write."""
    peers = at.when.on(Rank.PEER) & at.when.on(Rank.MAIN)
    wraps = (wrap.at.when for wrap in facts.of(Wrap) if wrap.model.wrapper and wrap.model.wrapper.sharded)
    deciding = peers.tests - at.when.on(Rank.MAIN).tests
    sharded = any_of(list(dict.fromkeys(when for when in wraps if when.tests & deciding))[:_MAX_WRAPS])
    return bool(sharded.tests) and peers.implies(sharded) and (at.when.on(Rank.MAIN) & sharded).implies(peers)


def _twin(facts: Facts, op: FileOp) -> bool:
    """Another rank of the node makes the same call on the same path, by a way of its own."""
    alike = (other for other in facts.of(FileOp) if other.at.site == op.at.site and other.path.text == op.path.text)
    runs = op.at.when.on(Rank.MAIN)
    return not op.at.when.tests and any(
        other is not op and not other.at.when.tests and other.at.when.on(Rank.PEER).meets(runs) for other in alike
    )


def _tells_ranks_apart(facts: Facts, at: At) -> bool:
    """Code that guards its other writes expects several ranks."""
    others = (op.at for op in facts.of(FileOp) if op.op in CHANGES and op.at.entry == at.entry and op.at.guards)
    return any(other.when.by_rank and other.chain == at.chain and together(other.when, at.when) for other in others)


def _guard(facts: Facts, at: At) -> Fix | None:
    """The call may be a helper's, through which other callers write a file for each rank."""
    writes = [op for op in facts.of(FileOp) if op.at.site == at.site]
    for_all = all(_is_shared(op) and not op.path.per_local_rank and op.at.when.on(Rank.MAIN).possible for op in writes)
    if at.site is None or not for_all or process_group(facts, at) is None:
        return None
    plain, tested = (Enclose(at.site, f"if {test}{RANK} == 0:") for test in ("", f"not {HAS_GROUP} or "))
    message = "Write on rank 0 only; ranks that read the file next need a barrier"
    return Fix(message, (with_group(facts, [at], (plain,), (tested,)),))
