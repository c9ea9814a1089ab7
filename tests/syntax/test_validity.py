"""What counts as a Python file that can be checked."""

import pytest

from fsdplint.syntax.lower import lower
from fsdplint.syntax.scan import listing
from fsdplint.syntax.source import Source, SourceError

ACCEPTED = {
    "generics": "def f[T](x: T) -> T: ...\ntype A[T = int] = list[T]",
    "f-string with its own quotes": 'x = f"{d["a"]} {"#"}"',
    "t-string": 'x = t"{a}"',
    "except without brackets": "try: pass\nexcept A, B: pass",
    "except star": "try: pass\nexcept* A: pass",
    "annotated target in brackets": "(x): int = 1",
    "a line with only a backslash": "if a:\n    \\\n    b = 1",
    "3,001 adjacent strings": "x = (" + '"a"\n' * 3001 + ")",
    "long sum": "x = " + "a + " * 2000 + "a",
    "long elif": "if a: pass\n" + "elif a: pass\n" * 2000,
    "nested lists": "x = " + "[" * 150 + "]" * 150,
    "wide table": "x = [\n" + "-1.5,\n" * 3000 + "]",
    "a tab and spaces inside spaces": "def f():\n    if a:\n\t    b\n    c\nif a:\n  if b:\n\t  c",
    "unknown escape": 'x = "\\d"',
}
TOO_DEEP = {
    "sum": "x = " + "a+" * 500_000 + "a",
    "elif": "if a: pass\n" + "elif a: pass\n" * 10_000,
    "lists": "x = " + "[" * 3000 + "]" * 3000,
    "calls": "x = a" + "()" * 100_000,
    "attributes": "x = a" + ".b" * 100_000,
    "alternatives": "x = a" + " or a" * 100_000,
    "lambdas": "x = " + "lambda a, b: " * 50_000 + "a",
    "conditionals": "x = " + "a if b else " * 50_000 + "a",
    "in an f-string": 'x = f"{' + "a+" * 300_000 + 'a}"',
    "beside newer syntax": "type A = int\nx = " + "-" * 500_000 + "a",
}


@pytest.mark.parametrize("text", ACCEPTED.values(), ids=ACCEPTED)
def test_accepted(text):
    source = Source("/a.py", f"{text}\ndef last(): save()\n".encode())
    assert listing(source)[0].definitions[-1].calls == {"save"}
    assert lower(source).body[-1].function.code().body[0].value.callee.name == "save"


@pytest.mark.parametrize("text", TOO_DEEP.values(), ids=TOO_DEEP)
def test_nesting_that_would_crash_the_parser_is_refused(text):
    with pytest.raises(SourceError, match="nested too deeply"):
        listing(Source("/a.py", text.encode()))


@pytest.mark.parametrize(
    ("data", "reason", "row"),
    [
        (b"a = 1\ndef f():\n    return (1,\n", "never closed", 3),
        (b"a = 1\nprint 'a'\n", "parentheses", 2),
        (b"if a:\n\tb\n        c\n", "tabs", 3),
        (b"type A = int\n" + b"a = 1\n" * 9 + b"b = = 2", "invalid syntax", 11),
        (b"\x7fELF\0\0", "binary", 1),
        ("a = 1".encode("utf-16"), "UTF-16", 1),
        (b"a = 1\nb = '\xe9'\n", "not valid utf-8", 2),
        (b"# coding: klingon\n", "unknown encoding", 1),
        (b"# coding: hex\n", "not a text encoding", 1),
        (b"if a:\n\tb\n c\n", "unindent", 3),
    ],
)
def test_a_refusal_gives_the_reason_and_the_row(data, reason, row):
    with pytest.raises(SourceError, match=reason) as caught:
        listing(Source("/a.py", data))
    assert caught.value.row == row


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbfa = '\xc3\xa9'\r\n",
        b"# -*- coding: latin-1 -*-\ra = '\xe9'",
        b"#!/bin/python\n# vim: fileencoding=cp1252\na = '\xe9'\n",
        b"# coding: utf-8-unix\na = '\xc3\xa9'\n",
    ],
)
def test_text_is_decoded_as_python_does_and_encoded_back(data):
    source = Source("/a.py", data)
    assert lower(source).body[0].value.value == "é"
    assert source.encode(source.text) == data
