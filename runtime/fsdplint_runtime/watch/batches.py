"""Where a rank stands in its pass over the data, in a form that other ranks can compare with theirs."""

from __future__ import annotations

import ast
import sys
import threading
from dataclasses import dataclass

from fsdplint_runtime.watch import frames, source
from fsdplint_runtime.watch.peers import digest
from fsdplint_runtime.watch.resumes.position import round_of


@dataclass(frozen=True)
class Place:
    epoch: str  # a digest of the loops around the pass, each with its round
    rows: tuple[int, ...]  # of the user's lines on the stack
    in_pass: bool  # the innermost loop makes the training steps

    def has_batches_left_by(self, other: Place) -> bool:
        """The other rank has come out of the very pass that this one is still in."""
        return self.in_pass and not other.in_pass and self.epoch == other.epoch and self.rows < other.rows

    def __str__(self) -> str:
        return f"{self.epoch} {int(self.in_pass)} {' '.join(map(str, self.rows))}"

    @staticmethod
    def parse(text: str) -> Place:
        epoch, in_pass, *rows = text.split()
        return Place(epoch, tuple(map(int, rows)), in_pass == "1")


def place_of_main_thread() -> Place | None:
    """None if some loop around the pass has no number to compare."""
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    if frame is None:
        return None
    chain = frames.chain_of(frame)
    loops = [loop for site in chain for loop in source.loops_at(site)]
    in_pass = bool(loops) and _is_pass(loops[-1].node)
    rounds = [(loop.node.lineno, round_of(frame, loop)) for loop in loops[: len(loops) - in_pass]]
    known = all(number is not None for _, number in rounds)
    return Place(digest(rounds), tuple(map(frames.row_of, chain)), in_pass) if known else None


def _is_pass(loop: ast.For | ast.While) -> bool:
    """Its own body trains, and not only a loop inside it."""
    own = (each for each in loop.body if not isinstance(each, ast.For | ast.While))
    calls = (ast.unparse(node.func) for each in own for node in ast.walk(each) if isinstance(node, ast.Call))
    return isinstance(loop, ast.For) and any(
        name.endswith(("backward", "step")) and "sched" not in name for name in calls
    )
