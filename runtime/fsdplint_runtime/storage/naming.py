"""The dotted keys under which stock DCP looks for the values of a tree."""

from __future__ import annotations

from typing import Any

from fsdplint_runtime.capture import trees
from fsdplint_runtime.capture.outline import Stub
from fsdplint_runtime.live.paths import Keys
from fsdplint_runtime.serialization.containers import entries

_MOST_ENTRIES = 1000  # each entry is a zip archive of its own


class Naming:
    def __init__(self, outline: dict[Any, Any]) -> None:
        self.tensors: dict[Keys, str] = {}
        self.values: dict[str, Any] = {}
        self.nesting: dict[str, tuple[str | int, ...]] = {}  # lets DCP's converters rebuild the tree
        for key, node in outline.items():
            self._visit(node, (key,), (str(key),))

    def _visit(self, node: Any, keys: Keys, steps: tuple[str | int, ...]) -> None:
        if _is_opened(node):
            for key, child in entries(node):
                self._visit(child, (*keys, key), (*steps, str(key) if isinstance(node, dict) else key))
            return
        while (name := ".".join(map(str, steps))) in self.nesting:
            steps = (*steps[:-1], f"{steps[-1]}~")
        self.nesting[name] = steps
        if isinstance(node, Stub):
            self.tensors[keys] = name
        else:
            self.values[name] = node


def _is_opened(node: Any) -> bool:
    if not trees.is_branch(node):
        return False
    if trees.holds(node, Stub):
        return True
    return len(node) <= _MOST_ENTRIES and not isinstance(node, tuple) and trees.holds(node, dict)
