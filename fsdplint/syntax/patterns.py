"""Lowers the patterns of `match` to tests and assignments."""

from __future__ import annotations

import libcst as cst

from fsdplint.syntax import ir
from fsdplint.syntax.expressions import Expressions


def pattern_test(walk: Expressions, pattern: cst.MatchPattern, subject: ir.Expr) -> ir.Expr | None:
    """None for a pattern that always matches."""
    if isinstance(pattern, cst.MatchAs):
        return None if pattern.pattern is None else pattern_test(walk, pattern.pattern, subject)
    number = walk.number(pattern)
    if isinstance(pattern, cst.MatchValue | cst.MatchSingleton):
        return ir.Compare(number, "==" if type(pattern) is cst.MatchValue else "is", subject, walk.expr(pattern.value))
    if isinstance(pattern, cst.MatchOr):
        tests = [pattern_test(walk, choice.pattern, subject) for choice in pattern.patterns]
        return None if None in tests else ir.Boolean(number, "or", tuple(test for test in tests if test))
    if not isinstance(pattern, cst.MatchClass):
        return ir.Other(number, "pattern", (subject,))
    test = ir.Call(number, ir.Name(walk.number(pattern), "isinstance"), (subject, walk.expr(pattern.cls)), ())
    if all(isinstance(part, cst.MatchAs) and part.pattern is None for part in _parts(pattern)):
        return test
    return ir.Boolean(walk.number(pattern), "and", (test, ir.Other(walk.number(pattern), "pattern", (subject,))))


def captures(walk: Expressions, pattern: cst.CSTNode, subject: ir.Expr | None) -> list[ir.Assign]:
    """`subject` is None within a pattern, where the value is unknown."""
    found = [capture for part in _parts(pattern) for capture in captures(walk, part, None)]
    name = getattr(pattern, "name", None) or getattr(pattern, "rest", None)
    if isinstance(name, cst.Name):
        whole = subject if isinstance(pattern, cst.MatchAs) else None
        value = whole or ir.Other(walk.number(pattern), "pattern", ())
        found.append(ir.Assign(walk.number(pattern), (walk.expr(name),), value, None))
    return found


def _parts(pattern: cst.CSTNode) -> list[cst.CSTNode]:
    if isinstance(pattern, cst.MatchAs):
        return [pattern.pattern] if pattern.pattern else []
    elements = [element for field in ("patterns", "kwds", "elements") for element in getattr(pattern, field, ())]
    return [getattr(element, "pattern", None) or getattr(element, "value", element) for element in elements]
