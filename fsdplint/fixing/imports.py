"""Spells a qualified name as a file's imports allow, and adds an import where they do not."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, takewhile

import libcst as cst

from fsdplint.fixing import commas, nodes, scopes
from fsdplint.fixing.draft import Draft, Slot
from fsdplint.fixing.scopes import Place
from fsdplint.fixing.tree import NOTEBOOK_MARK, Tree

# Importing a package loads these submodules. Others must be imported by name.
_LOADED = frozenset({"os.path", "torch.cuda", "torch.distributed", "torch.nn", "torch.nn.utils", "torch.optim"})


@dataclass(frozen=True)
class _Import:
    line: cst.SimpleStatementLine
    node: cst.Import | cst.ImportFrom
    name: str  # what it binds
    target: str  # what that name stands for
    loads: str  # `import a.b` binds `a`, but loads `a.b`


def spell(draft: Draft, place: Place, qualified: str) -> str:
    module, attribute = _split(qualified)
    visible = [each for each in _imports(place) if _is_unshadowed(place, each)]
    loaded = {each.loads for each in visible if isinstance(each.node, cst.Import)} | _LOADED
    usable = [
        each.name + qualified[len(each.target) :]
        for each in visible
        if nodes.within(qualified, each.target)
        and (nodes.within(each.target, module) or any(nodes.within(name, module) for name in loaded))
    ]
    return min(usable, key=len) if usable else _import(draft, place, visible, module, attribute)


def _split(qualified: str) -> tuple[str, str]:
    """The module, and the rest, which starts at a class or is the last name."""
    names = qualified.split(".")
    cut = next((index for index, name in enumerate(names) if index and name[0].isupper()), max(len(names) - 1, 1))
    return ".".join(names[:cut]), ".".join(names[cut:])


def _import(draft: Draft, place: Place, visible: list[_Import], module: str, attribute: str) -> str:
    package, first = nodes.root(module), nodes.root(attribute)
    if (module == package or module in _LOADED) and _is_free(place, package):
        _add_line(draft, place, visible, package, f"import {package}")
        return ".".join(filter(None, (module, attribute)))
    name = first if _is_free(place, first) else f"{package}_{first}"
    nodes.require(first and _is_free(place, name))
    entry = first if name == first else f"{first} as {name}"
    place.tree.new_imports[name] = f"{module}.{first}"
    same = [each.node for each in visible if isinstance(each.node, cst.ImportFrom) and _origin(each.node) == module]
    if same and not isinstance(same[-1].names, cst.ImportStar):
        commas.add_after(draft, place.tree, same[-1].names[-1], entry)
    else:
        _add_line(draft, place, visible, module, f"from {module} import {entry}")
    return name + attribute[len(first) :]


def _add_line(draft: Draft, place: Place, visible: list[_Import], module: str, code: str) -> None:
    tree = place.tree
    kin = [each for each in visible if nodes.root(each.loads) == nodes.root(module)]
    heading = list(takewhile(_is_import, _code(tree)))
    if nodes.root(module) in sys.stdlib_module_names:
        heading = list(takewhile(lambda line: _sorts_before(line, module), heading))
    elif kin:
        lower = [each for each in kin if isinstance(each.node, cst.Import) or _origin(each.node) < module]
        heading = [(lower or kin)[-1].line]
    else:
        heading = _up_to_own_modules(tree, heading)
    following = _code(tree)[len(heading) :]
    if heading:
        offset, code = tree.lines(heading[-1])[1], tree.indent(heading[-1]) + code
        gap = "" if kin or not _is_future(heading[-1]) else "\n"
        draft.put(tree, offset, offset, f"{gap}{code}\n", Slot.IMPORT)
    else:
        offset = tree.lines(following[0], remarks=True)[0]
        gap = "" if _is_import(following[0]) and _is_standard(following[0]) else "\n"
        draft.put(tree, offset, offset, f"{code}\n{gap}", Slot.IMPORT)


def _up_to_own_modules(tree: Tree, heading: list[cst.CSTNode]) -> list[cst.CSTNode]:
    """By custom, a blank line parts other packages from the project's own modules."""
    for index, (line, following) in enumerate(pairwise(heading)):
        if not _is_standard(line) and tree.lines(line)[1] < tree.lines(following, remarks=True)[0]:
            return heading[: index + 1]
    return heading


def _code(tree: Tree) -> list[cst.CSTNode]:
    """The module's statements, from the first that is neither the docstring nor a notebook's magic."""
    body = list(tree.body(tree.located.module))
    while NOTEBOOK_MARK in tree.text and NOTEBOOK_MARK + " magic" in tree.text[slice(*tree.lines(body[0]))]:
        body.pop(0)
    return body


def _imports(place: Place) -> Iterator[_Import]:
    """Those that every rank has run by the time it comes to the place."""
    tree = place.tree
    functions = [each for each in tree.ancestors(place.node) if isinstance(each, cst.FunctionDef)]
    lines = [line for line in tree.located.module.body if isinstance(line, cst.SimpleStatementLine)]
    if not functions:
        lines = [line for line in lines if tree.end(line) <= place.offset]
    for function in reversed(functions):
        opening = takewhile(lambda line: isinstance(line, cst.SimpleStatementLine), function.body.body)
        lines += [
            line for line in opening if isinstance(line, cst.SimpleStatementLine) and tree.end(line) <= place.offset
        ]
    for line in lines:
        for node in line.body:
            if isinstance(node, cst.Import | cst.ImportFrom) and not isinstance(node.names, cst.ImportStar):
                yield from (_read(line, node, alias) for alias in node.names)


def _read(line: cst.SimpleStatementLine, node: cst.Import | cst.ImportFrom, alias: cst.ImportAlias) -> _Import:
    dotted = nodes.path(alias.name)
    full = f"{_origin(node)}.{dotted}" if isinstance(node, cst.ImportFrom) else dotted
    if alias.asname or isinstance(node, cst.ImportFrom):
        return _Import(line, node, nodes.path(alias.asname.name) if alias.asname else dotted, full, full)
    return _Import(line, node, nodes.root(dotted), nodes.root(dotted), full)


def _origin(node: cst.ImportFrom) -> str:
    return "." * len(node.relative) + nodes.path(node.module)


def _is_unshadowed(place: Place, found: _Import) -> bool:
    tree = place.tree
    scope = scopes.owner(tree, place.node, found.name)
    aliases = [next(filter(_is_alias, tree.ancestors(each)), None) for each in scopes.bindings(scope, found.name)]
    importers = [(alias, tree.parent(alias)) for alias in aliases if isinstance(alias, cst.ImportAlias)]
    meanings = {_read(found.line, node, alias).target for alias, node in importers if isinstance(node, _IMPORTS)}
    return scope is tree.scope(found.line) and all(aliases) and meanings == {found.target}


def _is_alias(node: cst.CSTNode) -> bool:
    return isinstance(node, cst.ImportAlias)


def _is_free(place: Place, name: str) -> bool:
    module = place.tree.located.module
    return scopes.owner(place.tree, place.node, name) is module and not scopes.bindings(module, name)


def _is_import(line: cst.CSTNode) -> bool:
    return isinstance(line, cst.SimpleStatementLine) and all(isinstance(each, _IMPORTS) for each in line.body)


def _first_module(line: cst.CSTNode) -> str:
    node = nodes.expect(line, cst.SimpleStatementLine).body[0]
    return (
        _origin(node) if isinstance(node, cst.ImportFrom) else nodes.path(nodes.expect(node, cst.Import).names[0].name)
    )


def _is_future(line: cst.CSTNode) -> bool:
    return _first_module(line) == "__future__"


def _is_standard(line: cst.CSTNode) -> bool:
    return nodes.root(_first_module(line)) in sys.stdlib_module_names


def _sorts_before(line: cst.CSTNode, module: str) -> bool:
    plain = isinstance(nodes.expect(line, cst.SimpleStatementLine).body[0], cst.Import)
    return _is_future(line) or (plain and _is_standard(line) and _first_module(line) < module)


_IMPORTS = (cst.Import, cst.ImportFrom)
