"""Which calls are collectives, by the last names of the library models' rows.

A test that lets a fix trust a call takes only those exact names, since a project's `all_reduce_mean` may do anything.
`may_wait` makes a fix doubt a call, and so takes similar names too.
"""

from __future__ import annotations

import functools
from collections import defaultdict

import libcst as cst

from fsdplint.fixing import nodes
from fsdplint_rules.library import Row, load_library

_GATHERING = frozenset({"all_gather", "gather", "full_tensor"})
_OVERWRITING = frozenset({"all_reduce", "broadcast"})
_SAME_RESULT = _OVERWRITING | {"all_gather"}
_LIBRARIES = frozenset({"torch", "dist", "functools"})  # their `gather` and `reduce` are not the frameworks' ones


def is_barrier(node: cst.CSTNode) -> bool:
    return _ops(node) == {"barrier"}


def may_wait(call: cst.Call) -> bool:
    """Other ranks may wait in it for this one."""
    return any(op in nodes.callee(call) or op in _ops(call) for op in _primitive_ops())


def is_gather(node: cst.CSTNode) -> bool:
    """It communicates, but only to compute its result."""
    ops = _ops(node)
    # The frameworks' `reduce` returns a new value, and torch's overwrites its argument.
    return bool(ops) and (ops <= _GATHERING or ("reduce" in ops and not _is_library(node)))


def is_shared(call: cst.Call) -> bool:
    """It gives every rank the same result."""
    rows = [row for row in _rows(call) if row.options["op"] in _SAME_RESULT]
    # `pad_across_processes` gathers only sizes, and a `compute` need not be a metric's.
    named_for_it = any(row.options["op"].removeprefix("all_") in row.short for row in rows)
    return named_for_it and not _is_library(call) and not any(_has_group(call, row) for row in rows)


def shares_in_place(call: cst.Call) -> bool:
    """It leaves every rank with the same in its first argument. Fabric's methods of the same names do not."""
    rows = [row for row in _rows(call) if not _is_library(call) or _is_primitive(row)]
    overwrite = (row.options["op"] in _OVERWRITING and "shared" in row.args for row in rows)
    return bool(rows and call.args) and all(overwrite) and not any(_has_group(call, row) for row in rows)


def _has_group(call: cst.Call, row: Row) -> bool:
    """It may be limited to some ranks."""
    group = row.args.get("group")
    if group is None:
        return False
    positional = sum(arg.keyword is None for arg in call.args)
    by_position = group.position is not None and positional > group.position
    return by_position or any(arg.star or (arg.keyword and arg.keyword.value in group.keywords) for arg in call.args)


def _is_library(node: cst.CSTNode) -> bool:
    return isinstance(node, cst.Call) and nodes.root(nodes.path(node.func)) in _LIBRARIES


def _is_primitive(row: Row) -> bool:
    return row.name == f"torch.distributed.{row.short}" and "group" in row.args


def _ops(node: cst.CSTNode) -> set[str]:
    return {row.options["op"] for row in _rows(node)}


def _rows(node: cst.CSTNode) -> list[Row]:
    return _by_name().get(nodes.callee(node), []) if isinstance(node, cst.Call) else []


@functools.cache
def _primitive_ops() -> frozenset[str]:
    return frozenset(row.options["op"] for rows in _by_name().values() for row in rows if _is_primitive(row))


@functools.cache
def _by_name() -> dict[str, list[Row]]:
    found = defaultdict(list)
    for row in load_library().rows.values():
        if row.effect == "collective" and not row.attribute:
            found[row.short].append(row)
    return dict(found)
