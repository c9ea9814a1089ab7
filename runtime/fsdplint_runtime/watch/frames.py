"""Finds the user's line on the call stack."""

from __future__ import annotations

import dis
import os
import sys
from collections.abc import Iterator
from types import FrameType

from fsdplint_rules.places import Site, Span

_TOP_LEVEL = ("__main__", "<module>")
_LIBRARIES = sys.stdlib_module_names | {
    "accelerate",
    "deepspeed",
    "fairscale",
    "fsdplint",
    "fsdplint_runtime",
    "lightning",
    "lightning_fabric",
    "lightning_utilities",
    "peft",
    "pytorch_lightning",
    "safetensors",
    "torch",
    "torchmetrics",
    "transformers",
    "typing_extensions",
}


def outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def is_users(frame: FrameType) -> bool:
    return module_of(frame).partition(".")[0] not in _LIBRARIES


def is_guards(frame: FrameType) -> bool:
    package, _, rest = module_of(frame).partition(".")
    return package == "fsdplint_runtime" and not rest.startswith(("watch", "rehearsal", "__main__"))


def users_frame(frame: FrameType) -> FrameType:
    """The nearest frame of the user's code, or `frame` itself on a thread that has none."""
    return next((outer for outer in outwards(frame) if is_users(outer)), frame)


def users(frame: FrameType) -> list[FrameType]:
    """The frames of the user's code that lead here, from the script's top level on. Above that is a launcher."""
    found = list(filter(is_users, outwards(frame)))[::-1]
    tops = [index for index, each in enumerate(found) if (module_of(each), each.f_code.co_name) == _TOP_LEVEL]
    return found[max(tops, default=0) :]


def chain_of(frame: FrameType) -> tuple[Site, ...]:
    return tuple(map(site_of, users(frame)))


def site_of(frame: FrameType) -> Site:
    return site_at(frame.f_code.co_filename, frame.f_lineno or 1)


def site_at(file: str, row: int) -> Site:
    return Site(file if file.startswith("<") else os.path.abspath(file), span=Span(row, 1, row, 1))


def row_of(site: Site) -> int:
    return site.span.row if site.span else 1


def raised_at(error: BaseException) -> tuple[Site, str] | None:
    """The line and the function in which the user's own code raised an error, if it did."""
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    if last is None or not is_users(last.tb_frame):
        return None
    code = last.tb_frame.f_code
    return site_at(code.co_filename, last.tb_lineno), code.co_name


def drops_result(frame: FrameType) -> bool:
    """Whether the call that a frame is making is a statement of its own."""
    following = (op for op in dis.get_instructions(frame.f_code) if op.offset > frame.f_lasti)
    # Python 3.11 may make the call from the instruction before `CALL`.
    return next((op.opname for op in following if op.opname != "CALL"), "") == "POP_TOP"


def fatal_error() -> BaseException | None:
    """The error that this process is ending with, seen from an exit handler or a `finally` block."""
    error = sys.exc_info()[1] or getattr(sys, "last_value", None)
    return None if isinstance(error, SystemExit) else error
