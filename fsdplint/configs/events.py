"""YAML and JSON as one kind of stream: PyYAML's events, each with its start and end in the decoded text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

Events = Iterator[tuple[Any, int, int]]

_LOADER: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_YAML_LINE_END = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
# DeepSpeed reads Hjson, which adds comments, bare words and single quotes, and does not mind commas.
_JSON_TOKEN = re.compile(
    r"""(?P<gap>[\s,:]+|(?://|\#)[^\r\n]*|/\*.*?(?:\*/|\Z))
    |[][{}"]|'(?P<quoted>[^'\r\n]*)'|[^][{}\s,:"]+""",
    re.S | re.X,
)
_JSON = json.JSONDecoder()
_CLOSING = {"{": "}", "[": "]"}


def of_yaml(data: bytes, text: str) -> Events:
    """Raises `yaml.YAMLError`."""
    # PyYAML's two parsers disagree on whether a BOM has an offset, but not on lines and columns.
    starts = [0, *(match.end() for match in _YAML_LINE_END.finditer(text)), len(text)]
    event: Any
    for event in yaml.parse(data, _LOADER):
        start, end = event.start_mark, event.end_mark
        yield event, starts[start.line] + start.column, starts[end.line] + end.column


def of_json(text: str) -> Events:
    """Raises `json.JSONDecodeError`. `json.loads` gives no places, and YAML's parser refuses some valid JSON."""
    closing: list[str] = []
    position = 0
    while token := _JSON_TOKEN.match(text, position):
        (start, position), word = token.span(), token[0]
        event: yaml.Event
        if token["gap"]:
            continue
        if word in _CLOSING:
            closing.append(_CLOSING[word])
            event = (yaml.MappingStartEvent if word == "{" else yaml.SequenceStartEvent)(
                None, None, True, flow_style=True
            )
        elif word in _CLOSING.values():
            if not closing or closing.pop() != word:
                raise json.JSONDecodeError(f"Unexpected `{word}`", text, start)
            event = yaml.CollectionEndEvent()
        elif word == '"':
            word, position = _JSON.raw_decode(text, start)
            event = yaml.ScalarEvent(None, None, (False, True), word, style='"')
        elif token["quoted"] is not None:
            event = yaml.ScalarEvent(None, None, (False, True), token["quoted"], style="'")
        else:
            event = yaml.ScalarEvent(None, None, (True, False), word)
        yield event, start, position
    if closing:
        raise json.JSONDecodeError(f"Expecting `{closing[-1]}`", text, position)
