"""Hides strings and comments, so that regular expressions can read the rest."""

from __future__ import annotations

import keyword
import re
import string

from fsdplint.syntax.aliases import deferred_calls

_STRING = "|".join(
    rf"{q}{q}{q}[^{q}\\]*(?:(?:\\.|{q}(?!{q}{q}))[^{q}\\]*)*{q}{q}{q}|{q}(?!{q}{q})[^{q}\\\n]*(?:\\.[^{q}\\\n]*)*{q}"
    for q in "\"'"
)
# The last choices take an unclosed string with all that follows, which keeps the search linear.
_HIDDEN = re.compile(rf"""{_STRING}|\#[^\n]*|"().*|'().*""", re.DOTALL)
_FORMAT_PREFIX = re.compile(r"(?<!\w)(?:[ft]r?|r[ft])\Z", re.IGNORECASE)
_FIELD = re.compile(r"\{\{|\{((?:[^{}]|\{[^{}]*\})*)\}|(\{)")
_LONGEST_FIELD = 10_000
_DEFINED = re.compile(r"(def|class) +([^\s(:]+)\(")
_BLANK = re.compile(r"(?<![ \t\\])[ \t]*\n(?:[ \t]*\n)*")
_CALL_MARK = "\x01"  # for `(` in an f-string, where a bracket may be part of a nested string
_SEPARATORS = {ord(mark): " " for mark in string.punctuation if mark not in "_("} | {ord(_CALL_MARK): "("}
_IN_FIELD = _SEPARATORS | {ord("\n"): " ", ord("("): _CALL_MARK}
# Common calls that would pass for `torch.load` or a trainer's `run`, and draw much code into the analysis.
_NAMESAKES = (" json.load(", " yaml.load(", " subprocess.run(", " asyncio.run(")
_KEYWORDS = frozenset(keyword.kwlist) | {""}


def mask(text: str) -> tuple[str, bool]:
    """A text of the same length, and whether it can be trusted.

    A comment becomes spaces. A string becomes `"   "` on one line, holding only the words of its replacement fields.
    The result is in doubt after an unclosed string, or an f-string that reuses its own quotes (Python 3.12).
    """
    sure = True

    def hide(match: re.Match[str]) -> str:
        nonlocal sure
        found = match[0]
        if found[0] == "#":
            return " " * len(found)
        if match.lastindex:
            sure = False
            return found
        start = match.start()
        if "{" not in found or not _FORMAT_PREFIX.search(text, max(start - 2, 0), start):
            return '"' + " " * (len(found) - 2) + '"'
        fields = _FIELD.findall(found)
        if len(found) > _LONGEST_FIELD and any(len(field) > _LONGEST_FIELD for field, _ in fields):
            return '"' + "+" * (len(found) - 2) + '"'  # it may be too deep to parse, so it shows as a long chain
        sure = sure and not any(unclosed for _, unclosed in fields)
        return '"' + " ".join(field for field, _ in fields).translate(_IN_FIELD).ljust(len(found) - 2) + '"'

    return _HIDDEN.sub(hide, text), sure


def without_remarks(text: str) -> str:
    """The same program without comments and blank lines. Only for text whose mask can be trusted."""
    parts: list[str] = []
    done = 0
    pending = ""
    for match in _HIDDEN.finditer(text):
        pending += text[done : match.start()]
        done = match.end()
        if match[0][0] != "#":
            parts += (_BLANK.sub("\n", pending), match[0])
            pending = ""
    return ("".join(parts) + _BLANK.sub("\n", pending + text[done:])).lstrip("\n")


def words_and_calls(masked: str) -> tuple[frozenset[str], frozenset[str]]:
    """The identifiers in masked text, and those of them that are called."""
    masked = _DEFINED.sub(r"\1 \2 ", masked.replace(" (", "("))
    for call in _NAMESAKES:
        masked = masked.replace(call, call[:-1] + " ")
    tokens = set(masked.translate(_SEPARATORS).replace("(", "( ").split())
    calls = frozenset([token[:-1] for token in tokens if token[-1] == "("] + deferred_calls(masked)) - _KEYWORDS
    return calls.union([token for token in tokens if token[-1] != "(" and token[0] > "9"]) - _KEYWORDS, calls
