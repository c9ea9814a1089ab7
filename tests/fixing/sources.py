"""Builds fixes from intents alone, with no analysis: a site is named by its text."""

import dataclasses
import textwrap

from fsdplint.fixing.build import repair
from fsdplint.fixing.edits import edited
from fsdplint.syntax import ir
from fsdplint.syntax.locate import Located
from fsdplint.syntax.lower import lower
from fsdplint.syntax.source import Source
from fsdplint_rules.facts import At
from fsdplint_rules.intents import Fix, Part
from fsdplint_rules.places import Site
from fsdplint_rules.preconditions import ONLY_MENDS

FILE = "/project/train.py"


class Script:
    def __init__(self, data):
        self.data = data
        self.source = Source(FILE, data)
        self.located = Located(self.source)
        self._spans = {number: self.located.span(number) for number in _numbers(lower(self.source).body)}

    def site(self, text, index=0):
        """The node with this text. A text that ends in `...` is a node's beginning."""
        found = {}
        for number, span in sorted(self._spans.items()):
            spelled = self._text(span)
            start = span.row, span.column
            fits = spelled == text or (text.endswith("...") and spelled.startswith(text[:-3]))
            if fits and (start not in found or found[start][1] == span):  # of a statement and its call, the call
                found[start] = number, span
        return Site(FILE, found[sorted(found)[index]][0])

    def part(self, text, *steps, index=0):
        return Part(self.site(text, index), steps)

    def at(self, call, *guards, chain=()):
        return At(self.site(call), guards=tuple(map(self.site, guards)), chain=tuple(map(self.site, chain)))

    def fix(self, *intents):
        """The new bytes and whether the fix is safe, or None."""
        built = repair(Fix("message", intents, (ONLY_MENDS,)), lambda file: self.located)
        return built and (edited(FILE, self.data, built.edits), built.safe)

    def _text(self, span):
        lines = self.source.unix_text.split("\n")[span.row - 1 : span.end_row]
        lines[-1] = lines[-1][: span.end_column - 1]
        return "\n".join(lines)[span.column - 1 :]


def _numbers(value):
    if isinstance(value, ir.Function):
        yield from _numbers(value.code())
    elif isinstance(value, tuple):
        for item in value:
            yield from _numbers(item)
    elif dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            item = getattr(value, field.name)
            yield from [item] if field.name == "node" else _numbers(item)


# Each way of storing a file, as a function of its text. The fixed file must be the fixed text, stored the same way.
STORAGE = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "latin-1": lambda text: f"# coding: latin-1\n\n{text}é = 1  # é\n".encode("latin-1"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "two spaces": lambda text: text.replace("    ", "  ").encode(),
    "no last line break": lambda text: text.removesuffix("\n").encode(),
    "what printing a tree loses": lambda text: f"{text}try: pass\nexcept OSError : pass\n\fpass\n".encode(),
}


def sides(diff):
    """The old and the new text of a program whose lines start with a space, `-` or `+`, as in a diff."""
    lines = textwrap.dedent(diff).strip("\n").split("\n")
    if not any(line.startswith(("-", "+")) for line in lines):
        return "\n".join(lines) + "\n", None
    return tuple("".join(line[2:] + "\n" for line in lines if not line.startswith(other)) for other in "+-")


def expect(diff, intents, safe=True):
    """A program with no marked line must get no fix. `intents` makes one or several from a `Script`."""
    before, after = sides(diff)
    for name, store in STORAGE.items():
        if after is None and name != "plain":
            break
        if name in ("tabs", "two spaces") and ":\n" not in before:
            continue  # it shows no indentation to follow
        script = Script(store(before))
        made = intents(script)
        result = script.fix(*made) if isinstance(made, tuple) else script.fix(made)
        shown = result and f"{result[0].decode(errors='replace')}safe: {result[1]}"
        assert result == (after and (store(after), safe)), f"{name}:\n{shown}"
