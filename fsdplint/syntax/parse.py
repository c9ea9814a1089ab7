"""LibCST's parser, and the valid Python that it refuses."""

from __future__ import annotations

import dataclasses
import re
from typing import Any

import libcst as cst

from fsdplint.syntax.mask import mask
from fsdplint.syntax.private import unvalidated
from fsdplint.syntax.source import NotPython, SourceError

_INDENTS = re.compile(r"^[ \t]+", re.MULTILINE)
_LONE_BACKSLASHES = re.compile(r"^([ \t]*)\\\n(?:[ \t]*\\\n)*[ \t]*", re.MULTILINE)
_BRACKETED_TARGET = re.compile(r"^[ \t]*(\([ \t]*([\w.]+)[ \t]*\))[ \t]*:(?!=)", re.MULTILINE)
_ADJACENT_STRINGS = re.compile(r'(?:\w{0,2}"[^"]*"[\s\\]*)+')
_MOST_ADJACENT = 2000
_FIELDS: dict[type, tuple[str, ...]] = {}


def parse(file: str, text: str) -> tuple[cst.Module, str]:
    """The tree, and the text it was read from, which differs from `text` at most in spelling, never in offsets."""
    try:
        return cst.parse_module(text), text
    except Exception as error:  # beside ParserSyntaxError, it raises SyntaxError, CSTValidationError and others
        refusal = _refusal(file, error)
    respelled = _respell(text)
    if respelled == text:
        raise refusal
    try:
        return cst.parse_module(respelled), respelled
    except Exception:
        raise refusal from None


def parse_valid(file: str, text: str) -> tuple[cst.Module, str]:
    """The same for code that is known to be valid."""
    with unvalidated():
        return parse(file, text)


def function_in(module: cst.Module) -> cst.FunctionDef:
    """The function in the tree of a `Cut`."""
    statement: cst.CSTNode = module.body[0]
    if isinstance(statement, cst.If):
        statement = statement.body.body[0]
    return cst.ensure_type(statement, cst.FunctionDef)


def children(node: cst.CSTNode) -> list[cst.CSTNode]:
    """Many times faster than `node.children`, which runs a visitor."""
    found: list[cst.CSTNode] = []
    for field in _fields(type(node)):
        value: Any = getattr(node, field)
        if type(value) in (list, tuple):
            found += value
        elif hasattr(value, "__dataclass_fields__"):  # `isinstance` is slow for an abstract class
            found.append(value)
    return found


def _fields(kind: Any) -> tuple[str, ...]:
    if kind not in _FIELDS:
        _FIELDS[kind] = tuple(field.name for field in dataclasses.fields(kind))
    return _FIELDS[kind]


def _refusal(file: str, error: Exception) -> SourceError:
    if isinstance(error, cst.ParserSyntaxError):
        return NotPython(file, "invalid syntax", max(error.raw_line, 1), error.raw_column + 1)
    return NotPython(file, f"invalid syntax ({error})")


def _respell(text: str) -> str:
    masked, _ = mask(text)
    letters = list(text)
    # LibCST wants each indent to extend the one around it. Python takes any that nest alike for every width of a tab.
    for match in _INDENTS.finditer(masked):
        letters[match.start() : match.end()] = text[match.start() : match.end()].replace("\t", " ")
    for match in _LONE_BACKSLASHES.finditer(masked):
        letters[match.start() : match.end()] = ("\n" + " " * len(match[1])).rjust(len(match[0]))
    for match in _BRACKETED_TARGET.finditer(masked):
        letters[match.start(1) : match.end(1)] = match[2].ljust(len(match[1]))
    for match in _ADJACENT_STRINGS.finditer(masked):
        ends = [string.end() + match.start() for string in re.finditer('"[^"]*"', match[0])]
        if len(ends) > _MOST_ADJACENT:  # no rule reads that far into a string
            letters[ends[_MOST_ADJACENT] : ends[-2]] = " " * (ends[-2] - ends[_MOST_ADJACENT])
    return "".join(letters)
