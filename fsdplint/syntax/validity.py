"""Whether a file is Python that can be checked."""

from __future__ import annotations

import re
import symtable
import warnings

from fsdplint.syntax.scan import Layout
from fsdplint.syntax.source import Source, SourceError

MAX_BRACKETS = 200  # Python's own limit
MAX_CHAIN = 2500  # operators in an expression, or branches of an `if`; Python gives up near 3,000

_TOO_DEEP = "it is nested too deeply to parse"
_LINK = re.compile(r"[-+*/%@&|^~<>.=]+|[()\[\]{},;\n]|\\\n|\b(?:and|or|not|if|for|lambda|await|yield)\b")
_LINKS = (*"+-*/%@&|^~<>.([", "and", "or", "not")
_STATEMENT = re.compile(r"\n[ \t]*(?:def|class|return|import|with|try|raise|assert|while)\b")
_BRANCH = re.compile(r"\n([ \t]*)(el)?if\b")


def validate(source: Source, layout: Layout) -> None:
    """Raises `SourceError`. Needs the big stack."""
    if _may_be_deep(layout.masked):
        _check_depth(source, layout.masked)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # The cheapest way to Python's own parser: it builds neither syntax objects nor code.
            symtable.symtable(source.unix_text, "<source>", "exec")
    except (MemoryError, RecursionError):
        _check_depth(source, layout.masked)
        raise SourceError(source.file, _TOO_DEEP) from None
    except (SyntaxError, ValueError) as error:
        _check_depth(source, layout.masked)
        _accept_newer_syntax(source, error)


def _accept_newer_syntax(source: Source, error: Exception) -> None:
    from fsdplint.syntax.parse import parse

    if isinstance(error, IndentationError) and "\t" in source.text:  # `parse` would read each tab as a space
        raise SourceError(source.file, error.msg, error.lineno or 1, max(error.offset or 1, 1))
    try:
        parse(source.file, source.unix_text)
    except SourceError as refusal:
        # Python explains better, unless it stopped at newer syntax well above the fault.
        if isinstance(error, SyntaxError) and error.lineno and _same_fault(error, refusal):
            raise SourceError(source.file, error.msg, error.lineno, max(error.offset or 1, 1)) from None
        raise


def _same_fault(error: SyntaxError, refusal: SourceError) -> bool:
    return "never closed" in error.msg or refusal.row <= (error.end_lineno or error.lineno or 0) + 2


def _may_be_deep(masked: str) -> bool:
    """A quick test that nearly all files fail. No expression spans a line that `_STATEMENT` matches."""
    runs = (run for run in _STATEMENT.split(masked) if len(run) > MAX_CHAIN)
    return masked.count("elif") > MAX_CHAIN or any(sum(map(run.count, _LINKS)) > MAX_CHAIN for run in runs)


def _check_depth(source: Source, masked: str) -> None:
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
            raise SourceError(source.file, _TOO_DEEP, *source.position(link.start()))
    branches: dict[str, int] = {}
    for branch in _BRANCH.finditer("\n" + masked):
        branches[branch[1]] = branches.get(branch[1], 0) + 1 if branch[2] else 0
        if branches[branch[1]] > MAX_CHAIN:
            raise SourceError(source.file, _TOO_DEEP, *source.position(branch.start()))
