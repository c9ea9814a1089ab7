"""Whether a file is Python that can be checked."""

from __future__ import annotations

import ast
import re
import warnings
from typing import Any

from fsdplint.syntax.lexing import is_formatted, strings_and_comments
from fsdplint.syntax.mask import mask
from fsdplint.syntax.source import NotPython, Source, SourceError

MAX_BRACKETS = 200  # Python's own limit
MAX_CHAIN = 2500  # operators in an expression, or branches of an `if`; Python gives up near 3,000

TOO_DEEP = "it is nested too deeply to parse"
_LINK = re.compile(r"[-+*/%@&|^~<>.=]+|[()\[\]{},;\n]|\\\n|\b(?:and|or|not|if|for|lambda|await|yield)\b")
_FIELD = re.compile(r"\{\{|\{((?:[^{}]|\{[^{}]*\})*)")
_LONGEST_FIELD = 10_000  # characters in a field of an f-string
_BRANCH = re.compile(r"\n([ \t]*)(el)?if\b")


class TooDeep(Exception):
    def __init__(self, row: int) -> None:
        self.row = row


def statements(source: Source) -> tuple[list[Any], bool]:
    """The body of the module, and whether Python parsed it itself. Raises `SourceError`. Needs the big stack."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source.unix_text).body, True
    except (MemoryError, RecursionError):
        _check_depth(source)
        raise SourceError(source.file, TOO_DEEP) from None
    except (SyntaxError, ValueError) as error:
        _check_depth(source)
        return _newer_statements(source, error), False


def _newer_statements(source: Source, error: Exception) -> list[Any]:
    from fsdplint.syntax.newer import approximate
    from fsdplint.syntax.parse import parse

    if isinstance(error, IndentationError) and "\t" in source.text:  # `parse` would read each tab as a space
        raise NotPython(source.file, error.msg, error.lineno or 1, max(error.offset or 1, 1))
    try:
        return approximate(*parse(source.file, source.unix_text)[0].body)
    except SourceError as refusal:
        # Python explains better, unless it stopped at newer syntax well above the fault.
        if isinstance(error, SyntaxError) and error.lineno and _same_fault(error, refusal):
            raise NotPython(source.file, error.msg, error.lineno, max(error.offset or 1, 1)) from None
        raise


def _same_fault(error: SyntaxError, refusal: SourceError) -> bool:
    return "never closed" in error.msg or refusal.row <= (error.end_lineno or error.lineno or 0) + 2


def _check_depth(source: Source) -> None:
    """By the text alone, as LibCST's parser ends the process on code that is too deep."""
    text = source.unix_text
    masked, _ = mask(text)
    for start, end in strings_and_comments(text):
        fields = _FIELD.findall(text, start, end) if text[start] != "#" and is_formatted(text, start) else ()
        if any(len(field) > _LONGEST_FIELD for field in fields):
            raise SourceError(source.file, TOO_DEEP, *source.position(start))
    outer: list[int] = []  # the depth of the expression at each open bracket
    depth = 0
    for link in _LINK.finditer(masked):
        token = link[0]
        if token in "([{":
            depth += 1
            outer.append(depth)
        elif token in ")]}":
            depth = outer.pop() if outer else 0
        elif token in ",;" or (token == "\n" and not outer):
            depth = outer[-1] if outer else 0
        elif token[-1] != "\n":
            depth += 1 if token.isalpha() else len(token)
        if depth > MAX_CHAIN or len(outer) > MAX_BRACKETS:
            raise SourceError(source.file, TOO_DEEP, *source.position(link.start()))
    branches: dict[str, int] = {}
    for branch in _BRANCH.finditer("\n" + masked):
        branches[branch[1]] = branches.get(branch[1], 0) + 1 if branch[2] else 0
        if branches[branch[1]] > MAX_CHAIN:
            raise SourceError(source.file, TOO_DEEP, *source.position(branch.start()))
