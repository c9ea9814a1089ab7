"""Shell commands that start a Python program: with which launcher, and with which flags."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fsdplint.configs import shell
from fsdplint.configs.files import Files
from fsdplint.configs.lines import Lines
from fsdplint.configs.words import Word
from fsdplint_rules.facts import Option
from fsdplint_rules.places import Site
from fsdplint_rules.settings.writing import Written

_LAUNCHERS = {
    "accelerate launch": "accelerate",
    "accelerate-launch": "accelerate",
    "-m accelerate.commands.launch": "accelerate",
    "torchrun": "torchrun",
    "-m torch.distributed.run": "torchrun",
    "-m torch.distributed.launch": "torchrun",
    "deepspeed": "deepspeed",
    "fabric run": "fabric",
    "run model": "fabric",
}
_MENTION = re.compile(r"accelerate|torchrun|deepspeed|fabric|lightning|python|\.py\b", re.I)
_PYTHON = re.compile(r"python[\d.]*")
_ONLY_TALKS = re.compile(r"echo|printf|grep|cat|which|pip3?|conda|mamba|pkill|pgrep|cp|mv|rm|ln|git|ruff|pytest")
_SWITCHES = re.compile(
    r"use_\w+|multi_gpu|cpu|tpu|debug|quiet|q|standalone|no_\w+|m|module|same_network|enable_cpu_affinity"
    r"|downcast_bf16|dynamo_use_\w+|force_multi|bind_cores_to_rank|run_path|[uBOEsSI]+"
)


@dataclass(frozen=True)
class Start:
    """One command. Hyphens in its flags' names are underscores."""

    launcher: str  # "accelerate", "torchrun", "deepspeed", "fabric", "cluster" (srun or mpirun) or "python"
    site: Site
    folder: str  # where its relative paths are looked for first
    flags: tuple[Option, ...]  # the launcher's
    complete: bool  # no variable of unknown value stands among those
    scripts: tuple[str, ...] | None  # the project's files that it may start; None when it does not say
    arguments: tuple[Option, ...]  # the script's flags, and its `key=value` overrides
    positionals: tuple[str, ...]
    environment: tuple[Option, ...]


def starts(files: Files) -> Iterator[Start]:
    for file in files.of("script"):
        text = files.text(file)
        if _MENTION.search(text):
            lines = Lines(file, text)
            make = file.lower().endswith(("makefile", ".mk", "justfile"))
            for command in shell.commands(text, make=make):
                if start := _start(command, lines, files):
                    yield start


def _launcher(words: Sequence[Word]) -> tuple[str, int, int] | None:
    """Its kind, and the range of words that name it. Anything may stand before: `uv run`, `srun`, `nohup`."""
    names = [word.text.rpartition("/")[2] for word in words]
    if _ONLY_TALKS.fullmatch(names[0]) and "run" not in names[1:2]:
        return None
    python = None
    for index, name in enumerate(names):
        if name in ("install", "add", "pip"):
            return None
        for size in (2, 1):
            if launcher := _LAUNCHERS.get(" ".join(names[index : index + size])):
                return launcher, index, min(index + size, len(names))
        python = index if python is None and _PYTHON.fullmatch(name) else python
        if name.endswith(".py") or (name == "-m" and python is not None):
            python = max(index - 1, 0) if python is None else python
            break
    if python is None:
        return None
    return "cluster" if {"srun", "mpirun", "mpiexec"} & set(names[: python + 1]) else "python", python, python + 1


def _start(command: shell.Command, lines: Lines, files: Files) -> Start | None:
    found = _launcher(command.words)
    if found is None:
        return None
    launcher, first, after = found
    words = command.words[after:]
    at = _script_index(words)
    flags, loose = _flags(words[:at], lines, switches=True)
    arguments, positionals = _flags(words[at + 1 :], lines, switches=False)
    folder = os.path.normpath(os.path.join(os.path.dirname(lines.file), command.folder))
    as_module = any(flag.key in ("m", "module") for flag in flags)
    return Start(
        launcher,
        _site(command.words[first], lines),
        folder,
        flags,
        all(word.known for word in loose),
        _scripts(words[at], as_module, command.folder, os.path.dirname(lines.file), files) if words[at:] else None,
        arguments,
        tuple(word.text for word in positionals),
        tuple(
            Option(name, value.text, value.known, value_site=_site(value, lines))
            for name, value in sorted(command.environment.items())
            if name.startswith(("ACCELERATE_", "FSDP_")) and value.text
        ),
    )


def _takes_value(word: Word) -> bool:
    return _is_flag(word) and "=" not in word.text and not _SWITCHES.fullmatch(word.text.lstrip("-").replace("-", "_"))


def _is_flag(word: Word) -> bool:
    return re.match(r"--?[A-Za-z]", word.text) is not None


def _script_index(words: Sequence[Word]) -> int:
    """The first word that is neither a flag nor its value. A variable there may hold flags, so look past it."""
    unknown = None
    for index, word in enumerate(words):
        if _is_flag(word):
            continue
        if word.text.endswith(".py"):
            return index
        if index and _takes_value(words[index - 1]):
            continue
        if word.known:
            return index if unknown is None or words[index - 1].text in ("-m", "--module") else unknown
        unknown = index if unknown is None else unknown
    return len(words) if unknown is None else unknown


def _scripts(word: Word, as_module: bool, moved: str, folder: str, files: Files) -> tuple[str, ...] | None:
    if not Word.of(word.text.rpartition("/")[2]).known:
        return None
    stem = word.text.replace(".", "/")
    for path in (f"{stem}.py", f"{stem}/__main__.py") if as_module else (word.text,):
        if found := files.find(moved + path, folder, "python") or files.find(path, folder, "python"):
            return tuple(found)
    return ()


def _site(word: Word, lines: Lines) -> Site:
    start = word.offsets[0]
    return lines.site(start, word.offsets[-1] + 1 if word.in_one_piece else start + 1)


def _flags(words: Sequence[Word], lines: Lines, *, switches: bool) -> tuple[tuple[Option, ...], list[Word]]:
    """The flags, and the words that belong to none. `switches`: it is known which flags take no value."""
    options: list[Option] = []
    loose: list[Word] = []
    pending = list(reversed(words))
    while pending:
        word = pending.pop()
        name, equals, _ = word.text.partition("=")
        if not _is_flag(word) and not (equals and re.fullmatch(r"\+*[\w./]+", name)):
            loose.append(word)
            continue
        value = word[len(name) + 1 :] if equals else None
        if value is None and pending and not _is_flag(pending[-1]) and (not switches or _takes_value(word)):
            value = pending.pop()
        options.append(_flag(word[: len(name)], value, lines))
    return tuple(options), loose


def _flag(flag: Word, value: Word | None, lines: Lines) -> Option:
    name = flag[len(flag.text) - len(flag.text.lstrip("-+")) :]
    indent = lines.indent(flag.offsets[0])
    row_start = flag.offsets[0] - len(indent or "")
    continued = indent is not None and lines.text[max(row_start - 3, 0) : row_start].rstrip("\r\n").endswith("\\")
    return Written(
        name.text.replace("-", "_"),
        True if value is None else value.text,
        value is None or value.known,
        key_site=_site(name, lines),
        value_site=_site(value, lines) if value and value.in_one_piece and _beside(flag, value, lines) else None,
        syntax="flag",
        start=lines.span(flag.offsets[0], flag.offsets[0]) if flag.in_one_piece else None,
        separator=f" \\\n{indent}" if continued else " ",
    )


def _beside(flag: Word, value: Word, lines: Lines) -> bool:
    """The value is written after its flag, not in a variable that other commands may use."""
    between = lines.text[flag.offsets[-1] + 1 : value.offsets[0]]
    return bool(between) and not between.strip(" \t\r\n\\='\"")
