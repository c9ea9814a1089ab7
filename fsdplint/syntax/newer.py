"""For syntax newer than the running Python: LibCST's tree as one of `ast`, in as much detail as an outline reads.

Definitions, imports, names, calls and assignments keep their shape. Any other expression becomes a tuple of its parts,
and any other statement is replaced by its parts.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

import libcst as cst

from fsdplint.syntax.parse import children

_LOAD, _STORE = ast.Load(), ast.Store()


def approximate(*nodes: Any) -> list[Any]:
    found: list[Any] = []
    for node in nodes:
        kind = type(node).__name__
        if kind in _SHAPES:
            found.append(_SHAPES[kind](node))
        elif isinstance(node, cst.BaseExpression):
            found.append(_tuple(approximate(*children(node))))
        elif kind in ("For", "CompFor", "AsName", "MatchAs", "MatchStar", "TypeAlias"):
            target = getattr(node, "target", None) or node.name
            found += [_target(target), *approximate(*(child for child in children(node) if child is not target))]
        elif isinstance(node, cst.CSTNode):
            found += approximate(*children(node))
    return found


def _one(node: Any) -> Any:
    return next(iter(approximate(node)), None)


def _tuple(parts: list[Any]) -> ast.Tuple:
    return ast.Tuple(parts, _LOAD)


def _target(node: Any) -> Any:
    if isinstance(node, cst.Tuple | cst.List):
        return ast.Tuple([_target(element.value) for element in node.elements], _STORE)
    target = _one(node)
    if isinstance(target, ast.Name | ast.Attribute):
        target.ctx = _STORE
    return target


def _name(node: cst.Name) -> ast.expr:
    return ast.Constant(None) if node.value in ("True", "False", "None") else ast.Name(node.value, _LOAD)


def _arguments(args: Any) -> tuple[list[Any], list[ast.keyword]]:
    keywords = [ast.keyword(arg.keyword.value, _one(arg.value)) for arg in args if arg.keyword]
    return [_one(arg.value) for arg in args if not arg.keyword], keywords


def _parameters(node: cst.Parameters) -> ast.arguments:
    every = [each for each in children(node) if isinstance(each, cst.Param)]
    args = [ast.arg(each.name.value, _one(each.annotation)) for each in every]
    return ast.arguments([], args, None, [], [], None, approximate(*(each.default for each in every)))


def _function(node: cst.FunctionDef) -> Any:
    parts: Any = _parameters(node.params), approximate(node.body), approximate(*node.decorators), _one(node.returns)
    return ast.FunctionDef(node.name.value, *parts)


def _class(node: cst.ClassDef) -> Any:
    parts: Any = *_arguments([*node.bases, *node.keywords]), approximate(node.body), approximate(*node.decorators)
    return ast.ClassDef(node.name.value, *parts)


def _comprehension(node: Any) -> ast.expr:
    clause, inside = node.for_in, [child for child in children(node) if child is not node.for_in]
    tests = approximate(*clause.ifs, clause.inner_for_in)
    first = ast.comprehension(_target(clause.target), _one(clause.iter), tests, 0)
    return ast.GeneratorExp(_tuple(approximate(*inside)), [first])


def _dotted(node: Any) -> str:
    return str(node.value) if isinstance(node, cst.Name) else f"{_dotted(node.value)}.{node.attr.value}"


def _imported(node: Any) -> list[ast.alias]:
    if isinstance(node.names, cst.ImportStar):
        return [ast.alias("*", None)]
    return [ast.alias(_dotted(each.name), each.asname and each.asname.name.value) for each in node.names]


def _import_from(node: Any) -> ast.stmt:
    return ast.ImportFrom(node.module and _dotted(node.module), _imported(node), len(node.relative))


_SHAPES: dict[str, Callable[[Any], ast.AST]] = {
    "Name": _name,
    "SimpleString": lambda node: ast.Constant(node.raw_value),
    "Attribute": lambda node: ast.Attribute(_one(node.value), node.attr.value, _LOAD),
    "Subscript": lambda node: ast.Subscript(_one(node.value), _tuple(approximate(*node.slice)), _LOAD),
    "Call": lambda node: ast.Call(_one(node.func), *_arguments(node.args)),
    "Comparison": lambda node: ast.Compare(_one(node.left), [], approximate(*node.comparisons)),
    "Lambda": lambda node: ast.Lambda(_parameters(node.params), _one(node.body)),
    "NamedExpr": lambda node: ast.NamedExpr(_target(node.target), _one(node.value)),
    "Assign": lambda node: ast.Assign([_target(each.target) for each in node.targets], _one(node.value)),
    "AnnAssign": lambda node: ast.AnnAssign(_target(node.target), _one(node.annotation), _one(node.value), 0),
    "AugAssign": lambda node: ast.AugAssign(_target(node.target), ast.Add(), _one(node.value)),
    "FunctionDef": _function,
    "ClassDef": _class,
    **dict.fromkeys(("Global", "Nonlocal"), lambda node: ast.Global([each.name.value for each in node.names])),
    **dict.fromkeys(("Import", "LazyImport"), lambda node: ast.Import(_imported(node))),
    **dict.fromkeys(("ImportFrom", "LazyImportFrom"), _import_from),
    **dict.fromkeys(("ListComp", "SetComp", "DictComp", "GeneratorExp"), _comprehension),
}
