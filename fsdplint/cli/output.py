"""Sends a report or a patch where the options ask for it."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from fsdplint.cli import terminal
from fsdplint.cli.options import Options
from fsdplint.project.discovery import kind
from fsdplint.reports.escaping import printable
from fsdplint.reports.formats import FOR_PEOPLE, render
from fsdplint.reports.paint import Paint
from fsdplint.reports.results import Results
from fsdplint.reports.summary import counted, summary

if TYPE_CHECKING:
    from fsdplint.fixing.changes import Change

_PATCH_STYLES = {"+": "added", "-": "removed", "@": "note"}


def prepare(options: Options) -> None:
    """Refuses a bad --output-file before the work is done."""
    if (file := options.output_file) is None:
        return
    if os.path.isdir(file) or not file:
        raise click.UsageError(f"--output-file: {file!r} is a folder")
    # `fsdplint -o train.py` is one forgotten word away from `fsdplint -o report.txt train.py`.
    inputs = [os.path.abspath(path) for path in (*options.paths, options.baseline, options.config) if path]
    is_source = kind(file) is not None and not file.endswith(".json") and os.path.exists(file)
    if is_source or os.path.abspath(file) in inputs:
        raise click.UsageError(f"--output-file: the report would overwrite {file!r}")
    os.makedirs(os.path.dirname(os.path.abspath(file)), exist_ok=True)


def report(results: Results, options: Options, fixed_input: bytes | None) -> None:
    """`fixed_input` is standard input after --fix. It takes standard output, so the report moves to standard error."""
    stream = sys.stdout if fixed_input is None else sys.stderr
    if fixed_input is not None:
        terminal.write(fixed_input, sys.stdout)
    for_people = options.output_format in FOR_PEOPLE
    text = render(options.output_format, results, Paint() if options.output_file else terminal.paint_for(stream))
    if options.output_file:
        _save(text.encode(), options.output_file)
    else:
        terminal.write(text if for_people else text.encode(), stream)
    if options.output_file or (results.fixed and not for_people and stream is sys.stdout):
        terminal.write(summary(results, terminal.paint_for(sys.stderr)), sys.stderr)


def patch(changes: Sequence[Change], results: Results, options: Options) -> None:
    from fsdplint.fixing.changes import diff

    data = diff(changes, results.directory)
    if options.output_file:
        _save(data, options.output_file)
    elif sys.stdout.isatty():
        terminal.write("".join(_painted(data, terminal.paint_for(sys.stdout))), sys.stdout)
    else:
        terminal.write(data, sys.stdout)
    terminal.say(f"Would fix {counted(results.fixed, 'finding')}; {len(results.diagnostics)} would remain.")


def _painted(data: bytes, paint: Paint) -> Iterator[str]:
    for raw in data.split(b"\n")[:-1]:
        line = raw.decode("utf-8", "backslashreplace").removesuffix("\r").replace("\t", "    ")
        yield (paint(line, _PATCH_STYLES[line[0]]) if line[:1] in _PATCH_STYLES else printable(line)) + "\n"


def _save(data: bytes, file: str) -> None:
    try:
        with open(file, "wb") as stream:
            stream.write(data)
    except OSError as error:
        raise click.ClickException(f"cannot write {file}: {error.strerror}") from None
