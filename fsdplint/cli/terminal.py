"""Standard output and standard error: colour, encodings, closed pipes and the progress bar."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TextIO

from fsdplint.reports.escaping import printable
from fsdplint.reports.paint import Paint

if TYPE_CHECKING:
    from rich.progress import Progress

_PATIENCE = 0.7  # seconds before a run counts as long
_REDRAW = 0.1
_WIDEST = 120


def paint_for(stream: TextIO) -> Paint:
    is_terminal = stream.isatty() and os.environ.get("TERM") != "dumb"
    forced = os.environ.get("FORCE_COLOR", "") not in ("", "0")
    colour = (is_terminal or forced) and not os.environ.get("NO_COLOR")
    if not is_terminal:
        return Paint(colour)
    try:
        return Paint(colour, min(os.get_terminal_size(stream.fileno()).columns or _WIDEST, _WIDEST))
    except OSError:
        return Paint(colour)


def write(content: str | bytes, stream: TextIO) -> None:
    """Text is written in the stream's encoding, with escapes for what that lacks."""
    data = content.encode(stream.encoding or "utf-8", "backslashreplace") if isinstance(content, str) else content
    try:
        stream.flush()
        stream.buffer.write(data)
        stream.buffer.flush()
    except BrokenPipeError:
        # The reader has seen enough, as `head` has. The exit status must still tell of the findings.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def say(line: str) -> None:
    write(printable(line) + "\n", sys.stderr)


def complain(message: str, severity: str = "error") -> None:
    write(f"{paint_for(sys.stderr)(f'fsdplint: {severity}:', severity)} {printable(message)}\n", sys.stderr)


@contextlib.contextmanager
def progress() -> Iterator[Callable[[int, int], None] | None]:
    """A callback that draws a bar once the work has proved long; None where nobody is watching."""
    if not sys.stderr.isatty():
        yield None
        return
    with contextlib.ExitStack() as stack:
        yield _Bar(stack).update


class _Bar:
    def __init__(self, stack: contextlib.ExitStack) -> None:
        self._stack = stack
        self._next_draw = time.monotonic() + _PATIENCE
        self._progress: Progress | None = None

    def update(self, done: int, total: int) -> None:
        if time.monotonic() < self._next_draw:
            return
        self._progress = self._progress or self._start(done, total)
        self._progress.update(self._progress.task_ids[0], completed=done, total=total, refresh=True)
        self._next_draw = time.monotonic() + _REDRAW

    def _start(self, done: int, total: int) -> Progress:
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress

        # No thread refreshes it, because worker processes may be forked while it is shown.
        bar = Progress(
            "Checking",
            BarColumn(),
            MofNCompleteColumn(),
            console=Console(file=sys.stderr),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        bar.add_task("", completed=done, total=total)
        return self._stack.enter_context(bar)
