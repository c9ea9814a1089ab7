"""Bytes as text, and text as the lines that findings count."""

from __future__ import annotations

import json
import re

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def decode(data: bytes, errors: str = "surrogateescape") -> str:
    """UTF-8, or what a BOM says, as `json.loads` reads bytes. Raises UnicodeDecodeError for broken UTF-16.

    By default a byte that is not UTF-8 is kept as it is, which is how a shell and git treat it.
    """
    return data.decode(json.detect_encoding(data), errors)


def why_undecodable(error: UnicodeDecodeError) -> str:
    row = len(split_lines(error.object[: error.start].decode(error.encoding, "replace") + "."))
    return f"line {row} is not valid {error.encoding.upper()}; save the file as UTF-8"


def split_lines(text: str) -> list[str]:
    """Lines with their ends. Unlike `str.splitlines`, a form feed ends none."""
    return _LINE.findall(text)
