"""YAML and JSON as trees of `Option`s that know their places.

The tree is built from the parser's events: libyaml's own composer overflows the C stack on deep nesting.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import yaml

from fsdplint.configs.events import Events, of_json, of_yaml
from fsdplint.configs.lines import Lines
from fsdplint.project.text import decode, why_undecodable
from fsdplint_rules.facts import Option
from fsdplint_rules.settings.writing import Written

MAX_DEPTH = 64
MAX_VALUES = 100_000
TEMPLATE = re.compile(r"\$[{(\w]|\{\{|\{%|<%|^\?\?\?$|^<.+>$|^\{\w*\}$|^(__|@|%+)\w+\1$", re.M)
_RESOLVER: Any = yaml.resolver.Resolver()
_CONSTRUCTOR: Any = yaml.constructor.SafeConstructor()


class Unreadable(ValueError):
    """The message says why, and on which line."""


class Undecodable(Unreadable):
    """Its bytes are at fault, so it is not just a template."""


@dataclass(slots=True)
class _Node:
    start: int
    end: int
    value: object = None
    known: bool = True
    children: tuple[Option, ...] | None = None
    complete: bool = True
    size: int = 1  # with aliases expanded, as is `depth`
    depth: int = 0
    shared: bool = False  # it is an alias or has an anchor, so an edit would reach other keys
    block: bool = False


@dataclass
class _Open:
    event: Any
    start: int
    items: list[_Node] = field(default_factory=list)


def parse(file: str, data: bytes, *, syntax: str | None = None) -> Option:
    """The first document, under the key "". A list is a tuple, and a mapping in a list is an `Option`."""
    syntax = syntax or ("json" if file.lower().endswith(".json") else "yaml")
    try:
        text = decode(data, "strict")
        root = _Builder(Lines(file, text), syntax).build(of_json(text) if syntax == "json" else of_yaml(data, text))
    except UnicodeDecodeError as error:
        raise Undecodable(why_undecodable(error)) from None
    except yaml.reader.ReaderError as error:
        raise Undecodable(f"not valid YAML: {str(error).splitlines()[0]}") from None
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise Unreadable(f"not valid YAML: {line}{error.problem}") from None
    except json.JSONDecodeError as error:
        raise Unreadable(f"not valid JSON: line {error.lineno}: {error.msg}") from None
    return Option("", root.value, root.known, children=root.children, complete=root.complete)


class _Builder:
    def __init__(self, lines: Lines, syntax: str) -> None:
        self._lines = lines
        self._syntax = syntax
        self._anchors: dict[str, _Node] = {}
        self._values = 0

    def build(self, events: Events) -> _Node:
        stack: list[_Open] = []
        for event, start, end in events:
            if isinstance(event, yaml.CollectionStartEvent):
                stack.append(_Open(event, start))
                self._limit(len(stack), 1)
            elif node := self._finish(event, start, end, stack):
                if not stack:
                    return node
                stack[-1].items.append(node)
        return _Node(0, 0)

    def _limit(self, depth: int, values: int) -> None:
        self._values += values
        if depth > MAX_DEPTH:
            raise Unreadable(f"it is nested more than {MAX_DEPTH} levels deep")
        if self._values > MAX_VALUES:
            raise Unreadable(f"with its aliases expanded, it holds more than {MAX_VALUES:,} values")

    def _finish(self, event: Any, start: int, end: int, stack: list[_Open]) -> _Node | None:
        if isinstance(event, yaml.AliasEvent):
            node = self._anchors.get(str(event.anchor), _Node(start, end, known=False))
            self._limit(len(stack) + node.depth, node.size)
            return replace(node, start=start, end=end, shared=True)
        if isinstance(event, yaml.ScalarEvent):
            self._limit(0, 1)
            node = _Node(start, end, *self._scalar(event))
        elif isinstance(event, yaml.CollectionEndEvent):
            opened = stack.pop()
            event, node = opened.event, self._collection(opened, end)
        else:
            return None
        if event.tag and not re.fullmatch(r"tag:yaml.org,2002:(str|map|seq)", event.tag):
            node = _Node(node.start, node.end, known=False)
        if event.anchor:
            node = self._anchors[event.anchor] = replace(node, shared=True)
        return node

    def _scalar(self, event: Any) -> tuple[object, bool]:
        text = event.value
        if TEMPLATE.search(text):
            return text, False
        if event.style or event.tag:
            return text, True
        try:
            if self._syntax == "json":
                return json.loads(text), True
            tag = _RESOLVER.resolve(yaml.ScalarNode, text, (True, False))
            if not tag.endswith(("null", "bool", "int", "float")):
                return text, True
            return _CONSTRUCTOR.yaml_constructors[tag](_CONSTRUCTOR, yaml.ScalarNode(tag, text)), len(text) < 100
        except ValueError:
            return text, False

    def _collection(self, opened: _Open, end: int) -> _Node:
        items, block = opened.items, not opened.event.flow_style
        node = _Node(
            opened.start,
            items[-1].end if block and items else end,
            size=1 + sum(item.size for item in items),
            depth=1 + max((item.depth for item in items), default=0),
            block=block,
        )
        if isinstance(opened.event, yaml.SequenceStartEvent):
            value = tuple(item.value if item.children is None else Option("", children=item.children) for item in items)
            return replace(node, value=value, known=all(item.known for item in items))
        if len(items) % 2 or any(key.children is not None for key in items[::2]):
            return replace(node, known=False)  # a template's `{{ name }}`
        pairs = list(zip(items[::2], items[1::2], strict=True))
        options = {option.key: option for option in self._entries(pairs, block)}
        complete = all(key.known and (key.value != "<<" or value.known) for key, value in pairs)
        return replace(node, children=tuple(options.values()), complete=complete)

    def _entries(self, pairs: list[tuple[_Node, _Node]], block: bool) -> Iterator[Option]:
        """Later entries win, so merged ones come first."""
        for key, value in pairs:
            if key.value == "<<":
                yield from value.children or ()
                for source in reversed(value.value if isinstance(value.value, tuple) else ()):
                    yield from (source.children or ()) if isinstance(source, Option) else ()
        for key, value in pairs:
            if key.known and key.value != "<<":
                yield self._entry(key, value, block)

    def _entry(self, key: _Node, value: _Node, block: bool) -> Written:
        lines = self._lines
        quote = int(lines.text[key.start : key.start + 1] in ("'", '"'))
        start = lines.text.find(":", key.end) + 1 if value.block else value.start
        editable = not value.shared and value.children is None and "#" not in lines.text[start : value.end]
        indent = lines.indent(key.start)
        separator = ", " if indent is None else f"\n{indent}" if block else f",\n{indent}"
        return Written(
            str(key.value),
            value.value,
            value.known,
            key_site=lines.site(key.start + quote, key.end - quote),
            value_site=lines.site(start, value.end) if editable and start < value.end else None,
            children=value.children,
            complete=value.complete,
            syntax=self._syntax,
            start=None if key.shared or (block and indent is None) else lines.span(key.start, key.start),
            separator=separator,
            gap=" " if value.block else "",
        )
