"""Adds to and takes from lists with commas (arguments, entries, imported names), in the layout that they have."""

from __future__ import annotations

import re
from collections.abc import Sequence

import libcst as cst

from fsdplint.fixing.draft import Draft
from fsdplint.fixing.tree import Tree

_COMMA = re.compile(r"[\s\\]*,")


def add_after(draft: Draft, tree: Tree, item: cst.CSTNode, new: str) -> None:
    end, after_comma = _ends(tree, item)
    if not _has_own_lines(tree, item):
        draft.put(tree, end, end, f", {new}")
        return
    line_end = tree.line_end(after_comma)
    if after_comma == end:
        draft.put(tree, end, end, ",")
    draft.put(tree, line_end, line_end, f"{tree.indent(item)}{new},\n")


def add_argument(draft: Draft, tree: Tree, call: cst.Call, new: str) -> None:
    if not call.args:
        opening = tree.masked.index("(", tree.end(call.func)) + 1
        draft.put(tree, opening, opening, new)
        return
    add_after(draft, tree, call.args[-1], new)


def drop(draft: Draft, tree: Tree, items: Sequence[cst.CSTNode], dropped: Sequence[cst.CSTNode]) -> None:
    kept = [index for index, item in enumerate(items) if item not in dropped]
    for index, item in enumerate(items):
        start, (end, after_comma) = tree.start(item), _ends(tree, item)
        if item not in dropped:
            continue
        if _has_own_lines(tree, item):
            draft.put(tree, tree.line_start(start), tree.line_end(after_comma), "")
        elif kept and index > kept[-1] and not _has_own_lines(tree, items[index - 1]):
            draft.put(tree, _ends(tree, items[index - 1])[0], end, "")
        else:
            draft.put(tree, start, tree.start(items[index + 1]) if item is not items[-1] else after_comma, "")


def _ends(tree: Tree, item: cst.CSTNode) -> tuple[int, int]:
    """Without and with its comma."""
    last = (item.asname or item).name if isinstance(item, cst.ImportAlias) else getattr(item, "value", item)
    end = tree.end(last)
    comma = _COMMA.match(tree.masked, end)
    return end, comma.end() if comma else end


def _has_own_lines(tree: Tree, item: cst.CSTNode) -> bool:
    start, (_, end) = tree.start(item), _ends(tree, item)
    before, after = tree.masked[tree.line_start(start) : start], tree.masked[end : tree.line_end(end)]
    continued = tree.masked[: tree.line_start(start)].endswith("\\\n")
    return not before.strip() and not after.strip() and not continued
