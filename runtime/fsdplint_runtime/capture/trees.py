"""Walks over trees of plain dicts, lists and tuples."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fsdplint_runtime.live.paths import Keys
from fsdplint_runtime.serialization.containers import PLAIN, entries, rebuilt


def is_branch(node: object) -> bool:
    return type(node) in PLAIN


def leaves(node: Any, kind: type, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    if isinstance(node, kind):
        yield keys, node
    elif is_branch(node):
        for key, child in entries(node):
            if isinstance(child, kind) or is_branch(child):
                yield from leaves(child, kind, (*keys, key))


def holds(node: Any, kind: type) -> bool:
    return next(leaves(node, kind), None) is not None


def mapped(node: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """A copy of the tree, with its leaves of one class changed."""
    if isinstance(node, kind):
        return change(node)
    return (
        rebuilt(node, ((key, mapped(child, kind, change)) for key, child in entries(node))) if is_branch(node) else node
    )


def at(node: Any, keys: Keys) -> Any:
    for key in keys:
        node = node[key]
    return node


def replaced(node: Any, changes: Mapping[Keys, Any]) -> Any:
    """A copy of the tree with other values at some paths."""
    if () in changes:
        return changes[()]
    below: dict[Any, dict[Keys, Any]] = {}
    for keys, value in changes.items():
        below.setdefault(keys[0], {})[keys[1:]] = value
    if not below:
        return node
    return rebuilt(
        node, ((key, replaced(child, below[key]) if key in below else child) for key, child in entries(node))
    )


def prefixes(keys: Keys) -> Iterator[Keys]:
    return (keys[:length] for length in range(len(keys) + 1))
