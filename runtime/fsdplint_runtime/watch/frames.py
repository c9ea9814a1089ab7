"""Finds the user's line on the call stack."""

from __future__ import annotations

import ast
import dis
import linecache
import os
import sys
from collections.abc import Iterator
from types import FrameType

from fsdplint_rules.places import Site, Span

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
    return package == "fsdplint_runtime" and not rest.startswith(("watch", "__main__"))


def users_frame(frame: FrameType) -> FrameType:
    """The nearest frame of the user's code, or `frame` itself on a thread that has none."""
    return next((outer for outer in outwards(frame) if is_users(outer)), frame)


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


def may_catch(frame: FrameType) -> bool:
    """Whether the user's code is inside a `try` with an `except`, and so may have a second way ready."""
    for outer in filter(is_users, outwards(frame)):
        try:
            tree = ast.parse("".join(linecache.getlines(outer.f_code.co_filename)))
        except SyntaxError:  # the file has been edited since the start
            continue
        tries = (node for node in ast.walk(tree) if isinstance(node, ast.Try) and node.handlers)
        if any(node.lineno <= (outer.f_lineno or 0) < node.handlers[0].lineno for node in tries):
            return True
        if module_of(outer) == "__main__" and outer.f_code.co_name == "<module>":
            break
    return False


def fatal_error() -> BaseException | None:
    """The error that this process is ending with, seen from an exit handler or a `finally` block."""
    error = sys.exc_info()[1] or getattr(sys, "last_value", None)
    return None if isinstance(error, SystemExit) else error
