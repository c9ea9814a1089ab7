"""Which calls are collectives, by the library models' rows.

A test that lets a fix trust a call takes a function by its qualified name, since a project's `all_reduce` may do
anything, and a method by the exact name of a framework's.
"""

from __future__ import annotations

import functools
from collections import defaultdict

import libcst as cst

from fsdplint.fixing import callees, nodes
from fsdplint.fixing.tree import Tree
from fsdplint_rules.library import Row

_GATHERING = frozenset({"all_gather", "all_reduce", "full_tensor"})
_OVERWRITING = frozenset({"all_reduce", "broadcast"})
_SAME_RESULT = _OVERWRITING | {"all_gather"}


def is_barrier(node: cst.CSTNode) -> bool:
    """For a call that the analysis knows to be a library's."""
    return isinstance(node, cst.Call) and _ops(_by_name().get(nodes.callee(node), [])) == {"barrier"}


def is_collective(tree: Tree, call: cst.Call) -> bool:
    return bool(_rows(tree, call))


def is_gather(tree: Tree, call: cst.Call, at: cst.CSTNode | None = None) -> bool:
    """It communicates, but only to compute its result."""
    # torch's own fill one of their arguments, and the frameworks' return a new value.
    rows = _rows(tree, call, at)
    return bool(rows) and _ops(rows) <= _GATHERING and not any(map(_is_primitive, rows))


def is_shared(tree: Tree, call: cst.Call) -> bool:
    """It gives every rank the same result."""
    rows = [row for row in _rows(tree, call) if row.options["op"] in _SAME_RESULT and not _is_primitive(row)]
    # `pad_across_processes` gathers only sizes, and a `compute` need not be a metric's.
    named_for_it = any(row.options["op"].removeprefix("all_") in row.short for row in rows)
    return named_for_it and not any(_has_group(call, row) for row in rows)


def shares_in_place(tree: Tree, call: cst.Call) -> bool:
    """It leaves every rank with the same in its first argument. Fabric's methods of the same names do not."""
    rows = _rows(tree, call)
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


def _is_primitive(row: Row) -> bool:
    return row.name == f"torch.distributed.{row.short}" and "group" in row.args


def _ops(rows: list[Row]) -> set[str]:
    return {row.options["op"] for row in rows}


def _rows(tree: Tree, call: cst.Call, at: cst.CSTNode | None = None) -> list[Row]:
    name = nodes.callee(call)
    if not isinstance(call.func, cst.Attribute) or callees.imported(tree, call.func, at):
        row = callees.library().row(callees.qualified(tree, call.func, at))
        if row or not isinstance(call.func, cst.Attribute) or isinstance(call.func.value, cst.Name):
            return [row] if row and row.effect == "collective" else []
    rows = [row for row in _by_name().get(name, []) if row.name.split(".")[-2][0].isupper()]
    return rows if rows and not callees.methods(tree, name) else []


@functools.cache
def _by_name() -> dict[str, list[Row]]:
    found = defaultdict(list)
    for row in callees.library().rows.values():
        if row.effect == "collective" and not row.attribute:
            found[row.short].append(row)
    return dict(found)
