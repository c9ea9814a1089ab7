from collections.abc import Iterator

from fsdplint_rules import heuristics
from fsdplint_rules.conditions import Rank, any_of
from fsdplint_rules.facts import (
    At,
    Collective,
    Facts,
    FileOp,
    Layout,
    Load,
    Model,
    Optimizer,
    Parameter,
    PerRank,
    Save,
    State,
    Wrap,
)
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Enclose, Fix
from fsdplint_rules.payloads import Stored, restores_of, same_file
from fsdplint_rules.preconditions import process_group
from fsdplint_rules.races import CHANGES, meetings_around, reaches_all, synchronized, takes_turns
from fsdplint_rules.repairs.process_group import HAS_GROUP, RANK, with_group
from fsdplint_rules.timeline import before

_MAX_WRAPS = 6  # a union of many conditions can grow without bound
_LAUNCHED = "the script is also started on several ranks, which no command in the project does"
_CALLED_BY_ALL = "every rank calls this function, with the same path"


def check(facts: Facts) -> Iterator[Hit]:
    if facts.job.world_size == 1:
        return
    reported: set[tuple[int, str]] = set()
    for op in facts.of(FileOp):
        names = {(op.at.entry, path.text) for path in (op.path, op.source) if path}
        if op.op in CHANGES and _is_shared(op) and (hit := _hit(facts, op) or _refused(facts, op)):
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
    return op.at.whole or not op.path.nameless or op.refused_by is not None


def _hit(facts: Facts, op: FileOp) -> Hit | None:
    if op.tolerant or (harm := _harm(facts, op)) is None:
        return None
    at, when = op.at, op.at.when
    main = when.on(Rank.MAIN)
    twin = when.by_rank and _twin(facts, op) and main.possible
    everyone = reaches_all(at) or twin or _lets_sharded_ranks_in(facts, at)
    per_node = main.possible and when.on(Rank.REMOTE) is main and not when.on(Rank.PEER).possible
    if not (everyone or per_node) or takes_turns(facts, at):
        return None
    error = "`FileNotFoundError`" if op.op in ("rename", "delete") else "`FileExistsError`"
    values, cause = {"call": op.call or op.op, "error": error}, ("write", at.site)
    if not everyone or op.path.per_local_rank:
        spared = heuristics.NODES_WRITE_A_COPY(harm == "write" and not op.differs and not _is_used_again(facts, op))
        if spared or (op.op == "mkdir" and not everyone):
            return None
        return Hit("per-node", at, values, warning=True, cause=cause)
    meetings = meetings_around(facts, at)
    if not meetings and not twin:
        return None
    if harm == "shards" and at.whole:
        return Hit(harm, at, values, cause=_parts(facts, op)[0].cause)
    certain = twin or any(when.implies(met.at.when) or met.at.when.implies(when) for met in meetings)
    if heuristics.SIDE_FILE_OF_ONE_PROCESS(harm == "read" and not certain):
        return None
    read = _read_back(facts, op) if harm == "read" else None
    return Hit(
        harm,
        at,
        values,
        notes=(
            *([(read.at.site, "it is read here")] if read else []),
            *((met.at.site, "all ranks run this code") for met in meetings[:1]),
        ),
        warning=not certain or harm == "read" or facts.job.live or _looks_first(op),
        fix=_guard(facts, at) if harm == "write" and any(s.at.site == at.site for s in facts.of(Save)) else None,
        cause=cause,
        assumptions=(_CALLED_BY_ALL,) if not at.whole else (_LAUNCHED,) if _may_be_alone(facts, meetings) else (),
    )


def _may_be_alone(facts: Facts, meetings: list[Collective]) -> bool:
    """A framework's calls serve one process too."""
    return facts.job.started_plainly and not any(met.op in ("start", "launch", "wrap") for met in meetings)


def _looks_first(op: FileOp) -> bool:
    """A folder that is made only if it is missing fails in one launch, and only for ranks that look at one moment."""
    return op.op == "mkdir" and any(test.local == "file" and test.path == op.path.text for test in op.at.when.tests)


def _harm(facts: Facts, op: FileOp) -> str | None:
    """The message for what happens if two ranks do this. Equal bytes that nobody reads meanwhile harm nobody."""
    if op.op != "write" or op.exclusive:
        return "change"
    if _parts(facts, op):
        return "shards"
    held = [item.value for save in _saves(facts, op) for item in save.items if item.when.meets(save.at.when)]
    if any(isinstance(value, PerRank) and value.what == "RNG state" for value in held):
        return "own"
    owners = [value.owner if isinstance(value, State) else value for value in held if value is not None]
    trained = any(isinstance(owner, Model | Optimizer | Parameter) for owner in owners)
    resumed = any(restores_of(facts, load) for load in _loads(facts, op))
    if trained or resumed:
        return "write"
    # `watch` sees only the writes of `torch.save` and `save_file`, and does not say what they hold.
    return "read" if _read_back(facts, op) else "write" if facts.job.live else None


def _saves(facts: Facts, op: FileOp) -> list[Save]:
    """What fills the file. A save that is given an open file is another call than the one that truncates it."""
    saves = (save for save in facts.of(Save) if same_file(save.path, op.path) and not save.collective)
    return [save for save in saves if save.at.entry == op.at.entry and save.at.when.meets(op.at.when)]


def _loads(facts: Facts, op: FileOp) -> list[Load]:
    return [load for load in facts.of(Load) if same_file(load.path, op.path)]


def _parts(facts: Facts, op: FileOp) -> list[Stored[State]]:
    return [
        Stored(save, item, item.value)
        for save in _saves(facts, op)
        for item in save.items
        if isinstance(item.value, State) and item.value.layout is Layout.SHARDED and item.when.meets(save.at.when)
    ]


def _read_back(facts: Facts, op: FileOp) -> FileOp | None:
    """A read that can find the file truncated by a slower rank, or filled with another rank's values."""
    for read in (other for other in facts.of(FileOp) if other.op == "read" and same_file(other.path, op.path)):
        if before(op.at, read.at) and (op.differs or not (read.tolerant or synchronized(facts, op.at, read.at))):
            return read
    return None


def _is_used_again(facts: Facts, op: FileOp) -> bool:
    moves = (other.source for other in facts.of(FileOp) if other.op == "rename")
    return bool(_loads(facts, op)) or any(same_file(source, op.path) for source in moves)


def _refused(facts: Facts, op: FileOp) -> Hit | None:
    """Every rank raises if the folder exists, and one that has passed that test makes it."""
    test = op.refused_by
    if test is None or not reaches_all(test) or synchronized(facts, test, op.at) or takes_turns(facts, op.at):
        return None
    meetings = meetings_around(facts, op.at)
    notes = ((test.site, "every rank raises if it exists"), *((m.at.site, "all ranks run this code") for m in meetings))
    assumptions = () if op.at.whole else (_CALLED_BY_ALL,)
    return Hit("refused", op.at, {"call": op.call}, notes=notes[:2], assumptions=assumptions) if meetings else None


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


def _guard(facts: Facts, at: At) -> Fix | None:
    """The call may be a helper's, through which other callers write a file for each rank."""
    writes = [op for op in facts.of(FileOp) if op.at.site == at.site]
    for_all = all(_is_shared(op) and not op.path.per_local_rank and op.at.when.on(Rank.MAIN).possible for op in writes)
    if at.site is None or not for_all or process_group(facts, at) is None:
        return None
    plain, tested = (Enclose(at.site, f"if {test}{RANK} == 0:") for test in ("", f"not {HAS_GROUP} or "))
    message = "Write on rank 0 only; ranks that read the file next need a barrier"
    return Fix(message, (with_group(facts, [at], (plain,), (tested,)),))
