"""Whether training goes on from a saved step or epoch: a loop on the stack counts from the checkpoint's number."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from types import FrameType

from fsdplint_runtime.watch import frames, source, variables
from fsdplint_runtime.watch.resumes.contents import COUNTS, Keys
from fsdplint_runtime.watch.resumes.mentions import Mentions
from fsdplint_runtime.watch.resumes.start import Read
from fsdplint_runtime.watch.source import Loop

TRAINERS_STEP = "global_step"
_NO_ACCIDENT = 100  # a count of micro-batches stays below this


@dataclass(frozen=True)
class Counter:
    name: str
    value: int  # at the first step
    loop: Loop | None = None  # None for a Trainer's own
    names: frozenset[str] = frozenset()  # those that it starts from
    is_start: bool = False  # otherwise the loop's body adds to it
    governs: bool = False  # it is the loop's variable, in the loop's first round


@dataclass(frozen=True)
class Position:
    counter: Counter
    read: Read
    keys: Keys | None  # None for a number in the checkpoint's name
    saved: int


def counters(user: FrameType) -> list[Counter]:
    found: list[Counter] = []
    outer: Loop | None = None  # the nearest loop of the callers
    for frame in frames.users(user):
        site = frames.site_of(frame)
        loops = source.loops_at(site)
        found += [counter for loop in loops for counter in _started(frame, loop)]
        if outer:
            found += _added_to(frame, source.around(site)[0], outer)
        if loops:
            found += _added_to(frame, loops[0].node, loops[0])
            outer = loops[-1]
    return found


def round_of(user: FrameType, loop: Loop) -> int | None:
    """The value that a loop's variable has now, unless the body changes it."""
    target = _target(loop)
    stores = (each for part in loop.node.body for each in ast.walk(part) if isinstance(each, ast.Name))
    if isinstance(target, ast.Name) and any(
        each.id == target.id and isinstance(each.ctx, ast.Store) for each in stores
    ):
        return None
    for frame in frames.users(user):
        if any(each.id == loop.id for each in source.loops_at(frames.site_of(frame))):
            return _round(frame, loop)
    return None


def rounds(user: FrameType) -> dict[str, int]:
    """The variable of each loop on the stack, by name."""
    loops = ((frame, loop) for frame in frames.users(user) for loop in source.loops_at(frames.site_of(frame)))
    found = ((_target(loop), _round(frame, loop)) for frame, loop in loops)
    return {ast.unparse(target): now for target, now in found if target and now is not None}


def find(found: Sequence[Counter], reads: Iterable[Read], mentions: Mentions, with_optimizer: bool) -> Position | None:
    """The best match of a counter with a saved number. Entries come before names, and loops before other counters."""
    # A fresh run starts from 0 or 1, and with a fresh optimizer.
    found = [
        each for each in found if each.value > (0 if each.loop is None or (with_optimizer and each.is_start) else 1)
    ]
    matches = [
        Position(counter, read, keys, saved)
        for read in reads
        for keys, saved in _saved(read)
        for counter in found
        if _continues(counter, keys, saved) and (keys is None or not read.by_user or mentions.reads(keys))
    ]
    return min(reversed(matches), key=_rank, default=None)


def _rank(position: Position) -> tuple[bool, bool, bool]:
    counter, name = position.counter, str(position.keys[-1]) if position.keys else ""
    return position.keys is None, not counter.governs, _unit(name) != _unit(counter.name)


def _saved(read: Read) -> Iterator[tuple[Keys | None, int]]:
    yield from ((keys, value) for keys, value in read.numbers.items() if type(value) is int)
    folder, name = os.path.split(read.path)
    yield from ((None, int(digits)) for digits in re.findall(r"\d{1,12}", f"{os.path.basename(folder)}/{name}"))


def _continues(counter: Counter, keys: Keys | None, saved: int) -> bool:
    key = str(keys[-1]) if keys else ""
    if counter.loop is None:
        return key == counter.name and counter.value == saved
    if counter.value - saved not in (0, 1):
        return False
    if not counter.is_start:
        is_sure = counter.value >= _NO_ACCIDENT or (keys is None and counter.value == saved)
        return key == counter.name or (is_sure and bool(COUNTS.search(key or counter.name)))
    return key in counter.names or bool(COUNTS.search(key or counter.name))


def _unit(name: str) -> str | None:
    return "epoch" if "epoch" in name.lower() else "step" if COUNTS.search(name) else None


def _started(frame: FrameType, loop: Loop) -> Iterator[Counter]:
    target = _target(loop)
    start = next(_starts(loop.node.iter), None) if isinstance(loop.node, ast.For) else None
    if target is None or start is None or isinstance(start, ast.Constant):
        return
    now, first = _round(frame, loop), variables.number(frame, start)
    names = source.names_in(start)
    if names & source.names_in(target):  # as in `for epoch in range(epoch + 1, last)`
        first = now
    if type(first) is int:
        yield Counter(ast.unparse(target), first, loop, frozenset(names), is_start=True, governs=first == now)


def _starts(iterable: ast.expr) -> Iterator[ast.expr]:
    for call in (node for node in ast.walk(iterable) if isinstance(node, ast.Call)):
        name = ast.unparse(call.func).rpartition(".")[2]
        if name in ("count", "enumerate"):
            yield from (keyword.value for keyword in call.keywords if keyword.arg == "start")
            yield from call.args[1:] if name == "enumerate" else call.args[:1]
        elif name in ("range", "trange") and len(call.args) == 2:
            yield call.args[0]


def _target(loop: Loop) -> ast.expr | None:
    target = loop.node.target if isinstance(loop.node, ast.For) else None
    return target.elts[0] if isinstance(target, ast.Tuple) and target.elts else target


def _round(frame: FrameType, loop: Loop) -> int | None:
    target = _target(loop)
    value = variables.number(frame, target) if target else None
    return value if type(value) is int else None


def _added_to(frame: FrameType, body: ast.AST, loop: Loop) -> Iterator[Counter]:
    for node in ast.walk(body):
        if isinstance(node, ast.AugAssign) and isinstance(node.op, ast.Add):
            value = variables.number(frame, node.target)
            name = re.findall(r"\w+", ast.unparse(node.target))[-1]
            if type(value) is int:
                yield Counter(name, value, loop, frozenset({name}))
