"""`python -m fsdplint.engine FILE [ROOT]` prints the facts of a file, for those who write rules."""

from __future__ import annotations

import dataclasses
import enum
import functools
import sys
from pathlib import Path

from fsdplint.configs import Evidence
from fsdplint.engine.program import Program
from fsdplint.engine.sources import Sources
from fsdplint.engine.verdicts import facts_of, walked
from fsdplint.syntax.locate import Located
from fsdplint.syntax.source import Source
from fsdplint.syntax.stack import on_big_stack
from fsdplint_rules.library import load_library
from fsdplint_rules.places import Site


@functools.cache
def _located(file: str) -> Located:
    return Located(Source(file, Path(file).read_bytes()))


def _show(value: object) -> str:
    if isinstance(value, Site):
        span = value.span or (_located(value.file).span(value.node) if value.node >= 0 else None)
        return f"{Path(value.file).name}:{span.row if span else ''}"
    if dataclasses.is_dataclass(value):
        fields = [(field, getattr(value, field.name)) for field in dataclasses.fields(value)]
        shown = [
            f"{field.name}={_show(item)}" for field, item in fields if item != field.default and field.name != "order"
        ]
        return f"{type(value).__name__}({', '.join(shown)})"
    if isinstance(value, tuple):
        return f"[{', '.join(map(_show, value))}]"
    return value.name if isinstance(value, enum.Enum) else repr(value)


def main(file: str, root: str | None = None) -> None:
    path = Path(file).resolve()
    top = Path(root).resolve() if root else path.parent
    files = sorted(str(found) for found in top.rglob("*") if found.is_file())
    sources = Sources(str(top), [found for found in files if found.endswith(".py")])
    evidence = Evidence(str(top), files, lambda name: Path(name).read_bytes())
    program = Program(sources, load_library(), evidence)
    for event in facts_of(program, walked(program, str(path))[0]).events:
        print(_show(event))


if __name__ == "__main__":
    on_big_stack(lambda: main(*sys.argv[1:3]))
