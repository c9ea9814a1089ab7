"""Whether what a call starts, such as an open file or a thread, is over when the block that holds the call ends."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile

import libcst as cst

from fsdplint.fixing import nodes
from fsdplint.fixing.tree import Tree

_ENDED_BY = {"open": "close", "Thread": "join", "submit": "result", "async_save": "result"}
_KEEP_NO_FILE = ("dump", "safe_dump", "save", "print")


def is_finished(tree: Tree, call: cst.CSTNode) -> bool:
    ending = _ENDED_BY.get(nodes.callee(call)) if isinstance(call, cst.Call) else None
    if ending is None:
        return True
    holder = tree.parent(call)
    if isinstance(holder, cst.Attribute) and holder.attr.value == ending:
        return True
    if assigned := nodes.assignment(holder):
        later = takewhile(lambda each: not any(nodes.exits(each)), tree.later(tree.statement(call)))
        return f"{nodes.path(assigned[0])}.{ending}" in (name for each in later for name in _always_called(each))
    return ending == "close" and _is_closed_in_place(tree, call)


def _is_closed_in_place(tree: Tree, call: cst.CSTNode) -> bool:
    """By a `with`, or by Python as it drops the last reference."""
    holder = next(each for each in tree.ancestors(call) if not isinstance(each, cst.IfExp))
    user = tree.parent(holder)
    if isinstance(holder, cst.Attribute | cst.Arg) and isinstance(user, cst.Call):
        return nodes.callee(user) in (_KEEP_NO_FILE if isinstance(holder, cst.Arg) else ("write", "writelines"))
    return isinstance(holder, cst.WithItem | cst.Expr)


def _always_called(statement: cst.CSTNode) -> Iterator[str]:
    if isinstance(statement, cst.Try) and statement.finalbody:
        yield from (name for each in statement.finalbody.body.body for name in _always_called(each))
    for small in statement.body if isinstance(statement, cst.SimpleStatementLine) else ():
        if isinstance(small, cst.Expr) and isinstance(small.value, cst.Call):
            yield nodes.path(small.value.func)
