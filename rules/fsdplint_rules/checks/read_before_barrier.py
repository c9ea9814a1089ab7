from collections.abc import Iterator

from fsdplint_rules import heuristics
from fsdplint_rules.conditions import Rank
from fsdplint_rules.facts import At, Collective, Facts, FileOp
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Fix, Insert, Part, Require
from fsdplint_rules.payloads import shared
from fsdplint_rules.preconditions import ONLY_MENDS, process_group
from fsdplint_rules.races import holds_back, is_before_launch, meetings_around, synchronized, takes_turns
from fsdplint_rules.repairs.process_group import HAS_GROUP, with_group
from fsdplint_rules.timeline import before
from fsdplint_rules.wording import who

_NO_HOST_READ = "no value is read from the device in between"


def check(facts: Facts) -> Iterator[Hit]:
    files = facts.of(FileOp)
    writes = [op for op in files if op.op in ("write", "link", "rename", "mkdir") and _is_on_main_alone(op)]
    joint = {event.at.site for event in facts.of(Collective)}
    writes = [op for op in writes if op.at.site not in joint]
    for write in writes if facts.job.world_size != 1 else ():
        for later in files:
            follows = _needs(later, write) and before(write.at, later.at)
            if follows and _has_ranks(facts, write, later) and not _waits(facts, write, later):
                queued = synchronized(facts, write.at, later.at)
                yield Hit(
                    "folder" if write.op == "mkdir" else "queued" if queued else "read",
                    later.at,
                    {"who": who(write.at.when), "call": later.call or later.op},
                    notes=(
                        (write.at.site, "it is written here"),
                        *((site, "the rank test") for site in write.at.guards),
                    ),
                    warning=write.op == "mkdir",
                    fix=_barrier(facts, write, later),
                    assumptions=(*write.at.assumptions, *_doubts(facts, write.at, later.at), *[_NO_HOST_READ] * queued),
                )
                break


def _is_on_main_alone(op: FileOp) -> bool:
    when = op.at.when
    return when.on(Rank.MAIN).possible and not when.on(Rank.PEER).possible and shared(op.path)


def _needs(later: FileOp, write: FileOp) -> bool:
    if not later.at.when.on(Rank.PEER).possible or any(test.may_hide_rank for test in later.at.when.tests):
        return False
    if write.op == "mkdir":
        return later.op == "write" and not later.tolerant and later.path.within(write.path) and later.path != write.path
    return later.op == "read" and not later.tolerant and later.path.within(write.path)


def _has_ranks(facts: Facts, write: FileOp, later: FileOp) -> bool:
    """A rank test inside a library's saver says nothing of the program that calls it."""
    guessed = write.op == "mkdir" and write.at.assumptions  # a thread or a shard has a `rank` too
    signs = (write.at.guards and not guessed) or facts.job.live or meetings_around(facts, later.at)
    return bool(signs) and not is_before_launch(facts, later.at)


def _doubts(facts: Facts, write: At, later: At) -> tuple[str, ...]:
    """Nor does one in a helper of the project say much."""
    callers = write.chain[: write.chain.index(write.guarded)] if write.guarded in write.chain else write.chain
    evident = later.chain[: len(callers)] == callers or facts.job.live or meetings_around(facts, later)
    return () if evident else ("several ranks run this code",)


def _waits(facts: Facts, write: FileOp, later: FileOp) -> bool:
    """A loop that polls for a file waits too, and a rank that makes the folder itself need not."""
    for op in facts.of(FileOp):
        if op.at.entry == write.at.entry and op.at.order < later.at.order and op.at.when.on(Rank.PEER).possible:
            looks = op.op == "test" or (op.op == "read" and op.tolerant)
            polls = looks and op.at.order > write.at.order and set(op.at.loops) - set(later.at.loops)
            if heuristics.POLLING_WAITS(polls) or (op.op == "mkdir" and op.path.within(write.path)):
                return True
    return holds_back(facts, write.at, later.at) or takes_turns(facts, write.at)


def _barrier(facts: Facts, write: FileOp, later: FileOp) -> Fix | None:
    at = write.at
    local = any(test.local or test.may_hide_rank for test in at.when.tests)
    if process_group(facts, at) is None or local or len(at.guards) != 1 or later.at.when.by_rank:
        return None
    plain, tested = (
        Insert(at.guards[0], test + "{{torch.distributed.barrier}}()", collective=at)
        for test in ("", f"if {HAS_GROUP}:\n    ")
    )
    barrier = with_group(facts, [at], (plain,), (tested,))
    guarded = at.chain[at.chain.index(at.guarded) :] if at.guarded in at.chain else ()
    # A barrier before the data is on disk would only hide the race.
    finished = (Require(Part(site, ("finished",))) for site in (*guarded, at.site) if site)
    return Fix("Make the other ranks wait for the write", (barrier, *finished), (ONLY_MENDS,))
