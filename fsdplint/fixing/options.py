"""Whether the command-line parsers of a file make only plain data."""

from __future__ import annotations

import re

import libcst as cst

from fsdplint.fixing import callers, nodes, scopes
from fsdplint.fixing.tree import Tree

_GIVES_PLAIN = re.compile(
    r"bool|dict|float|int|len|list|max|min|round|set|sorted|str|tuple|loads|literal_eval|safe_load|strtobool"
    r"|lower|upper|strip|split|format|join|abspath|basename|dirname|expanduser|realpath|getcwd|getenv|get"
    r"|cpu_count|device_count|is_available|device|time|strftime"
)
_LIBRARY_CONSTANTS = ("argparse.", "torch.", "math.", "logging.", "sys.maxsize", "os.environ")


def are_plain(tree: Tree, node: cst.CSTNode) -> bool:
    """`node` is any in the file. If it builds a parser, no code elsewhere may add to that."""
    for method in ("add_argument", "set_defaults"):
        for call in callers.calls_named(tree, method):
            for arg in call.args:
                keyword = arg.keyword.value if arg.keyword else ""
                if arg.star == "**" or (keyword == "type" and not _converts_to_plain(tree, arg.value, ())):
                    return False
                if keyword == "action" and not (nodes.string(arg.value) or "Boolean" in nodes.path(arg.value)):
                    return False
                is_value = keyword in ("default", "const") or method == "set_defaults"
                if is_value and not _is_plain(tree, arg.value, ()):
                    return False
    return not _leaves_the_file(tree, node)


def _leaves_the_file(tree: Tree, node: cst.CSTNode) -> bool:
    assigned = nodes.assignment(tree.parent(node))
    if not (assigned and isinstance(node, cst.Call) and nodes.callee(node).endswith("Parser")):
        return False
    calls = (each for each in tree.everything(tree.scope(node)) if isinstance(each, cst.Call))
    given = (call for call in calls if any(nodes.path(arg.value) == nodes.path(assigned[0]) for arg in call.args))
    return any(not tree.functions_named(nodes.callee(call)) for call in given)


def _converts_to_plain(tree: Tree, converter: cst.CSTNode, seen: tuple[str, ...]) -> bool:
    if isinstance(converter, cst.Lambda):
        return _is_plain(tree, converter.body, seen)
    name = converter.attr.value if isinstance(converter, cst.Attribute) else nodes.path(converter)
    if name in seen:
        return True
    if own := tree.functions_named(nodes.path(converter)):
        results = (each.value for one in own for each in nodes.executed(one.body) if isinstance(each, cst.Return))
        return all(each is None or _is_plain(tree, each, (*seen, name)) for each in results)
    return bool(_GIVES_PLAIN.fullmatch(name))


def _is_plain(tree: Tree, value: cst.CSTNode, seen: tuple[str, ...]) -> bool:
    if isinstance(value, cst.Call):
        return _converts_to_plain(tree, value.func, seen)
    if isinstance(value, cst.Attribute):
        return nodes.path(value).startswith(_LIBRARY_CONSTANTS) and value.attr.value != "__version__"
    if isinstance(value, cst.Name):
        return not nodes.path(value) or value.value in seen or _holds_plain(tree, value, (*seen, value.value))
    if isinstance(value, cst.Comparison | cst.FormattedString):
        return True
    return not isinstance(value, cst.Lambda) and all(_is_plain(tree, each, seen) for each in nodes.children(value))


def _holds_plain(tree: Tree, name: cst.Name, seen: tuple[str, ...]) -> bool:
    """An import, a function or a class does not. A converter's parameter is a string."""
    home = scopes.owner(tree, name, name.value)
    assigned = [nodes.assignment(tree.statements(each)[0]) for each in scopes.bindings(home, name.value)]
    return all(each is not None and _is_plain(tree, each[1], seen) for each in assigned)
