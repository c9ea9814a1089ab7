"""The methods of strings, paths and open files."""

from __future__ import annotations

import re

from fsdplint.analysis import attributes, containers, expressions, texts
from fsdplint.analysis.effects import files
from fsdplint.analysis.roles import Stream
from fsdplint.analysis.run import Run
from fsdplint.analysis.values import NONE, Arguments, Const, Native, Obj, Seq, Text, Value
from fsdplint_rules.places import Site

PATH = "pathlib.Path"
_PATH_NAME = re.compile(r"(dir|path|folder|file|root)$", re.IGNORECASE)
_FOLDED = ("lower", "upper", "strip", "startswith", "endswith")


def is_path_name(name: str) -> bool:
    return bool(_PATH_NAME.search(name))


def attribute(run: Run, holder: Text | Const, name: str, site: Site) -> Value:
    is_path = isinstance(holder, Text) and (holder.is_path or not hasattr(str, name))
    if is_path and (row := run.library.member(PATH, name)):
        return attributes.library_member(run, row, holder, site)
    if is_path and name in ("name", "stem"):
        return Text(texts.text_of(run, holder).text.rpartition("/")[2])
    return Native(lambda arguments: _method(run, holder, name, arguments))


def _method(run: Run, holder: Text | Const, name: str, arguments: Arguments) -> Value:
    values = [run.narrow(value) for value in arguments.all()]
    if name == "format":
        return texts.fill(run, holder, values)
    if name == "join" and values and isinstance(values[0], Seq):
        return texts.concatenate(run, containers.rounds(run, values[0], 8), texts.text_of(run, holder).text)
    constants = [value.value for value in (holder, *values) if isinstance(value, Const)]
    complete = len(constants) == len(values) + 1 == 1 + name.endswith("with")
    if name in _FOLDED and complete and all(isinstance(constant, str) for constant in constants):
        return Const(getattr(str, name)(*constants))
    return expressions.derived(run, name, holder, *values)


def stream_attribute(run: Run, holder: Obj, stream: Stream, name: str) -> Value | None:
    if name == "name":
        return stream.path
    if name != "write":
        return None

    def write(arguments: Arguments) -> Value:
        files.content_written(run, holder, arguments.all()[0] if arguments.values else NONE)
        return NONE

    return Native(write)
