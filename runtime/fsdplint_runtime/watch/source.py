"""What the user's source says around a line of the call stack."""

from __future__ import annotations

import ast
import functools
import linecache
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from fsdplint_rules.places import Site
from fsdplint_runtime.watch import frames

Chain = tuple[Site, ...]  # the user's lines on the stack, outermost first
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


@dataclass(frozen=True)
class Loop:
    file: str
    node: ast.For | ast.While

    @property
    def id(self) -> int:
        return hash((self.file, self.node.lineno))

    @property
    def site(self) -> Site:
        return frames.site_at(self.file, self.node.lineno)


def text_of(file: str) -> str:
    return "".join(linecache.getlines(file))


@functools.lru_cache(maxsize=32)
def tree_of(file: str) -> ast.Module:
    try:
        return ast.parse(text_of(file))
    except (SyntaxError, ValueError):  # the file has been edited since the start
        return ast.Module([], [])


def around(site: Site) -> list[ast.AST]:
    """The function or module that holds a line, and then the statements that do, outermost first."""
    row = frames.row_of(site)
    found: list[ast.AST] = [tree_of(site.file)]
    while inner := next((each for each in _parts(found[-1]) if each.lineno <= row <= (each.end_lineno or 0)), None):
        found = [inner] if isinstance(inner, _FUNCTIONS) else [*found, inner]
    return found


def variable_set_at(site: Site) -> str | None:
    statement = around(site)[-1]
    target = statement.targets[0] if isinstance(statement, ast.Assign) else None
    return target.id if isinstance(target, ast.Name) else None


def in_body(node: ast.For | ast.While | ast.If | ast.Try, site: Site) -> bool:
    return node.body[0].lineno <= frames.row_of(site) <= (node.body[-1].end_lineno or 0)


def loops_at(site: Site) -> list[Loop]:
    loops = (node for node in around(site) if isinstance(node, ast.For | ast.While))
    return [Loop(site.file, node) for node in loops if in_body(node, site)]


def loop_ids(chain: Iterable[Site]) -> tuple[int, ...]:
    return tuple(loop.id for site in chain for loop in loops_at(site))


def handlers_of(chain: Chain) -> list[Site]:
    """Each `except` that an error at the end of the chain can reach, outermost first."""
    tries = ((site, node) for site in chain for node in around(site) if isinstance(node, ast.Try) and node.handlers)
    return [frames.site_at(site.file, node.handlers[0].lineno) for site, node in tries if in_body(node, site)]


def comes_before(first: Chain, second: Chain) -> bool:
    """Whether the first stands higher up, in the function in which the two part."""
    return [*map(frames.row_of, first)] < [*map(frames.row_of, second)]


def names_in(node: ast.AST) -> set[str]:
    """Its variables, and the last parts of its attributes."""
    bases = {id(each.value) for each in ast.walk(node) if isinstance(each, ast.Attribute)}
    parts = (each for each in ast.walk(node) if isinstance(each, ast.Name | ast.Attribute) and id(each) not in bases)
    return {each.id if isinstance(each, ast.Name) else each.attr for each in parts}


def depends_on(site: Site, names: Iterable[str]) -> bool:
    """Whether a statement uses one of the names, or anything that its file computes from one."""
    made: list[tuple[set[str], set[str]]] = []
    for node in ast.walk(tree_of(site.file)):
        if isinstance(node, ast.Assign):
            made.append((set().union(*map(names_in, node.targets)), names_in(node.value)))
        elif isinstance(node, _FUNCTIONS):
            made.append(({node.name}, names_in(node)))
    derived = set(names)
    while more := {name for targets, used in made if used & derived for name in targets} - derived:
        derived |= more
    statement = around(site)[-1]
    return bool(derived & names_in(statement.value if isinstance(statement, ast.Assign) else statement))


def _parts(node: ast.AST) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield child
        elif isinstance(child, ast.ExceptHandler | ast.match_case):
            yield from _parts(child)
