"""YAML for the settings file, where nothing that the user wrote may be dropped or misread."""

from __future__ import annotations

from typing import Any

import yaml


class _Loader(yaml.SafeLoader):
    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        self._sizes: dict[int, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        node = super().compose_node(parent, index)
        if isinstance(node, yaml.MappingNode):
            _refuse_repeated_keys(node)
            self._measure(node, [part for pair in node.value for part in pair])
        elif isinstance(node, yaml.SequenceNode):
            self._measure(node, node.value)
        return node

    def _measure(self, node: yaml.Node, children: list[yaml.Node]) -> None:
        self._sizes[id(node)] = size = 1 + sum(self._sizes.get(id(child), 1) for child in children)
        if size > 100_000:
            raise ValueError("its aliases expand to more than 100,000 values")


def _refuse_repeated_keys(node: yaml.MappingNode) -> None:
    seen = set()
    for key, _ in node.value:
        if isinstance(key, yaml.ScalarNode):
            if key.value in seen:
                raise ValueError(f"line {key.start_mark.line + 1}: {key.value!r} is set twice")
            seen.add(key.value)


# The only numbers with a dot in the settings are versions, and 2.10 is not 2.1.
for _tag in ("float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda loader, node: node.value)


def parse(data: bytes) -> object:
    """Raises ValueError, which names the line."""
    try:
        return yaml.load(data, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise ValueError(f"{line}{error.problem}") from None
    except yaml.reader.ReaderError as error:
        raise ValueError(f"{str(error).splitlines()[0]}, at offset {error.position}; save it as UTF-8") from None
