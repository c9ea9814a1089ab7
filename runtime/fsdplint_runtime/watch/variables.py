"""Reads numbers from the variables of the user's running code, without running any of it."""

from __future__ import annotations

import ast
import inspect
import sys
from collections.abc import Mapping
from types import FrameType

from torch import Tensor

from fsdplint_runtime import private

CHECKPOINTER = "fsdplint_runtime.checkpointer:Checkpointer"
_UNKNOWN = object()
_SEES_LOCALS = frozenset({"locals", "vars", "eval", "exec"})


def number(frame: FrameType, expression: ast.expr) -> int | float | None:
    """The value of a name, an attribute, an entry or a Checkpointer's `resume()`, or of a sum of those."""
    # Before Python 3.13, `f_locals` is a copy that the frame keeps, and the very dict that `locals()` returns.
    copied = sys.version_info < (3, 13) and bool(frame.f_code.co_flags & inspect.CO_OPTIMIZED)
    if copied and not _SEES_LOCALS.isdisjoint(frame.f_code.co_names):
        return None
    own = frame.f_locals
    try:
        value = _value(expression, own, frame.f_globals)
    finally:
        # It would keep a checkpoint or a batch alive while the function runs. A debugger writes the copy back.
        if copied and frame.f_trace is None:
            own.clear()
    if type(value) is Tensor and value.dim() == 0 and not value.is_meta:
        value = value.item()
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def _value(node: ast.expr, own: Mapping[str, object], shared: Mapping[str, object]) -> object:
    match node:
        case ast.Constant():
            return node.value
        case ast.Name():
            return own[node.id] if node.id in own else shared.get(node.id, _UNKNOWN)
        case ast.Attribute():
            return inspect.getattr_static(_value(node.value, own, shared), node.attr, _UNKNOWN)
        case ast.Subscript(slice=ast.Constant(value=key)):
            holder = _value(node.value, own, shared)
            return dict.get(holder, key, _UNKNOWN) if isinstance(holder, dict) else _UNKNOWN
        case ast.Call(func=ast.Attribute(value=receiver, attr="resume")):
            if private.is_a(holder := _value(receiver, own, shared), CHECKPOINTER):
                return vars(holder)["_resumed"]
        case ast.BinOp(op=ast.Add() | ast.Sub()):
            left, right = _value(node.left, own, shared), _value(node.right, own, shared)
            if type(left) is int and type(right) is int:
                return left + right if isinstance(node.op, ast.Add) else left - right
    return _UNKNOWN
