"""The commands of a shell script or a Makefile, with its variables filled in. Nothing is run."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from fsdplint.configs.words import Word

_EXPANSION = r"\$\{(?:[^{}\n]|\{[^{}\n]*\})*\}|\$\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|\$(?:\w+|[@*#?$!])|`[^`]*`"
_CONTINUATION = r"\\(?:\r\n?|\n)"
_TOKEN = re.compile(
    rf"(?P<skip>{_CONTINUATION})|(?P<space>[ \t\f]+)|(?P<expansion>{_EXPANSION})"
    r"|(?P<single>'[^']*')|(?P<double>\"(?:[^\"\\$]|\\.|\$\([^()]*\)|\$(?!\([^()]*\)))*\")"
    r"|(?P<escape>\\.)|(?P<heredoc><<-?[ \t]*['\"]?(?P<mark>[A-Za-z_]\w*)['\"]?)"
    r"|(?P<redirect>(?:&|\d)?[<>]+&?[ \t]*(?:\"[^\"\n]*\"|[^\s;|&()]*))"
    r"|(?P<end>;;|&&|\|\||[;|&()\r\n])|(?P<plain>[^\s\\$`'\"<>;|&()]+?(?=\d>)|[^\s\\$`'\"<>;|&()]+|.)",
    re.S,
)
_IN_QUOTES = re.compile(rf"(?P<skip>{_CONTINUATION}|\\(?=[$\"`\\]))(?P<kept>(?<=\\).)?|{_EXPANSION}", re.S)
_VARIABLE = re.compile(r"\$(?:(\w+)|[{(](\w+)(?:\[[@*]\])?(?::?[-=](.*))?[})])", re.S)
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=")
_MAKE_ASSIGNMENT = re.compile(r"(?:export +)?(\w+) *([:?+]?):?= *((?:\\(?:\r\n?|\n)|[^\r\n#])*)")
_LINE_END = re.compile(r"[\r\n]|$")
_OPENS = ("if", "case", "ifeq", "ifneq", "ifdef", "ifndef")
_CLOSES = ("fi", "esac", "endif")
_KEYWORDS = (*_OPENS, *_CLOSES, "then", "else", "elif", "do", "done", "{", "}", "!")
_DECLARES = ("export", "local", "readonly", "declare", "env")
_BETWEEN_ITEMS = "\f"  # of an array: white space, but not the kind that an item may hold
_MAX_NESTING = 4
_MAX_INNER = 200_000  # characters that `eval` and its like may run, in all


@dataclass(frozen=True)
class Command:
    words: tuple[Word, ...]
    environment: Mapping[str, Word]  # what the script exports to it
    folder: str  # after `cd`; relative, and empty when not known


def commands(text: str, *, make: bool = False) -> Iterator[Command]:
    return _Shell(make).run(Word.of(text), 0)


class _Shell:
    def __init__(self, make: bool) -> None:
        self._make = make
        self._variables: dict[str, Word] = {}
        self._exported: set[str] = set()
        self._branches: list[set[str]] = []  # what each open `if` has assigned
        self._folder = ""
        self._inner = 0

    def run(self, source: Word, nesting: int) -> Iterator[Command]:
        before = ""
        for words, end in self._split(source):
            yield from self._execute(words, nesting, maybe=before in ("&&", "||"))
            if end == ";;":
                self._leave_branch()
            if self._make and end in "\r\n":
                self._folder = ""
            before = end

    def _split(self, source: Word) -> Iterator[tuple[list[Word], str]]:
        """Each command's words, and the operator that ends it. Lazy, since a command can change the next one."""
        text, at = source.text, 0
        words: list[Word | None] = [None]  # the last is the one being read
        array, heredoc = None, ""
        while at < len(text):
            if words[-1] is None and text[at] == "#":
                at = _end_of_line(text, at)
            elif self._make and text[at - 1 : at] in "\r\n" and (made := _MAKE_ASSIGNMENT.match(text, at)):
                self._assign_as_make(made, source)
                at = made.end()
            elif token := _TOKEN.match(text, at):
                at, last = token.end(), words[-1]
                heredoc = token["mark"] or heredoc
                if token[0] == "(" and last and _ASSIGNMENT.fullmatch(last.text):
                    array = len(words)
                elif token[0] == ")" and array:
                    items = [word for word in words[array - 1 :] if word]
                    words[array - 1 :], array = [_joined(items, _BETWEEN_ITEMS)], None
                elif token.lastgroup == "end" and not array:
                    yield [word for word in words if word], token[0]
                    words = [None]
                    if heredoc and token[0] in "\r\n":
                        closing = re.compile(rf"[\r\n]\s*?{heredoc}\b|\Z").search(text, at - 1)
                        at, heredoc = closing.end() if closing else at, ""
                    continue
                self._extend(words, token.lastgroup or "", source[token.start() : at])
        yield [word for word in words if word], "\n"

    def _extend(self, words: list[Word | None], kind: str, piece: Word) -> None:
        current = words[-1] or Word()
        if kind in ("space", "end", "redirect", "heredoc"):
            words.extend([None] if words[-1] else [])
        elif kind == "expansion" or (kind == "double" and re.fullmatch(r'"\$\{\w+\[@\]\}"', piece.text)):
            value = self._expand(piece[1:-1] if kind == "double" else piece)
            parts = value.split(_BETWEEN_ITEMS if kind == "double" else r"\s")
            first, *rest = [value] if _ASSIGNMENT.match(current.text) else parts or [Word()]
            words[-1:] = [current + first if current.text or first.text else None, *rest]
        elif kind == "double":
            words[-1] = current + self._interpolate(piece[1:-1])
        elif kind != "skip":
            words[-1] = current + (piece[1:-1] if kind == "single" else piece[1:] if kind == "escape" else piece)

    def _interpolate(self, quoted: Word) -> Word:
        result, at = Word(), 0
        for match in _IN_QUOTES.finditer(quoted.text):
            piece = quoted[match.start() : match.end()]
            value = self._expand(piece) if not match["skip"] else piece[1:] if match["kept"] else Word()
            result, at = result + quoted[at : match.start()] + value, match.end()
        return result + quoted[at:]

    def _expand(self, piece: Word) -> Word:
        match = _VARIABLE.fullmatch(piece.text)
        if match is None or (piece.text[1] == "(" and not self._make):
            return piece.unknown()
        value = self._variables.get(match[1] or match[2])
        if value is None and match[3] is not None:
            default = piece[match.start(3) : match.end(3)]
            return self._interpolate(default[1:-1] if default.text[:1] in ("'", '"') else default)
        return piece.unknown() if value is None else value

    def _assign_as_make(self, match: re.Match[str], source: Word) -> None:
        name, operator = match[1], match[2]
        value = self._interpolate(source[match.start(3) : match.start(3) + len(match[3].rstrip())])
        if operator == "+" and name in self._variables:
            value = self._variables[name] + Word(" ", (match.start(3),)) + value
        if operator != "?" or name not in self._variables:
            self._assign(name, value, export=match[0].startswith("export "))

    def _assign(self, name: str, value: Word, *, export: bool) -> None:
        self._variables[name] = value
        if export:
            self._exported.add(name)
        if self._branches:
            self._branches[-1].add(name)

    def _leave_branch(self) -> None:
        for name in self._branches[-1] if self._branches else ():
            self._variables[name] = self._variables[name].unknown()

    def _control(self, words: list[Word]) -> list[Word]:
        """Follow the keywords that lead a command, and return the rest."""
        while words and words[0].text in _KEYWORDS:
            keyword, words = words[0].text, words[1:]
            if keyword in _OPENS:
                self._branches.append(set())
            elif keyword in ("else", "elif", *_CLOSES):
                self._leave_branch()
                if keyword in _CLOSES:
                    del self._branches[-1:]
        if len(words) > 1 and words[0].text in ("for", "read"):
            self._assign(words[1].text, words[1].unknown(), export=False)
        return words

    def _execute(self, words: list[Word], nesting: int, *, maybe: bool) -> Iterator[Command]:
        if self._make and words and words[0].text.startswith(("@", "-")):
            words[0] = words[0][1:]
        words = self._control(words)
        export = bool(words) and words[0].text == "export"
        if words and words[0].text in _DECLARES:
            words = [word for word in words[1:] if words[0].text == "env" or not word.text.startswith("-")]
        assigned = {}
        while words and (match := _ASSIGNMENT.match(words[0].text)):
            old = self._variables.get(match[1]) if match[2] else None
            value, words = words[0][match.end() :], words[1:]
            assigned[match[1]] = old + value if old else value
        if not words:
            for name, value in assigned.items():
                self._assign(name, value.unknown() if maybe else value, export=export)
        elif words[0].text == "cd" and len(words) > 1:
            self._folder = f"{self._folder}{words[1].text}/" if words[1].known else ""
        elif (inner := _inner_script(words)) and nesting < _MAX_NESTING and self._inner < _MAX_INNER:
            self._inner += len(inner.text)
            yield from self.run(inner, nesting + 1)
        else:
            exported = {name: self._variables[name] for name in self._exported}
            yield Command(tuple(words), exported | assigned, self._folder)


def _end_of_line(text: str, at: int) -> int:
    found = _LINE_END.search(text, at)
    return found.start() if found else len(text)


def _joined(words: list[Word], separator: str = " ") -> Word:
    joined = Word()
    for word in words:
        joined = joined + word + Word(separator, word.offsets[-1:] or (0,))
    return joined


def _inner_script(words: list[Word]) -> Word | None:
    """The text that `eval`, `bash -c` or `sbatch --wrap` runs."""
    if words[0].text == "eval":
        return _joined(words[1:])
    shell = any(re.fullmatch(r"(.*/)?(ba|z)?sh", word.text) for word in words)
    for before, word in itertools.pairwise(words):
        if word.text.startswith("--wrap="):
            return word[len("--wrap=") :]
        if before.text == "--wrap" or (re.fullmatch(r"-\w?c", before.text) and shell and " " in word.text):
            return word
    return None
