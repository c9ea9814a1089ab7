"""The `rehearse` command: its options, its question, its progress and its report."""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import signal
import sys
import time
from collections.abc import Iterator
from typing import Any

import click

from fsdplint.cli import terminal
from fsdplint.rehearsal import reports
from fsdplint.rehearsal.options import Options
from fsdplint.rehearsal.outcome import KINDS
from fsdplint.reports.escaping import printable

# These hand the job to another machine or a daemon, where nothing confines it.
_ELSEWHERE = ("bsub", "docker", "kubectl", "podman", "qsub", "salloc", "sbatch", "sky", "srun", "ssh")


def run_rehearsal(output_format: str, unconfined: bool, **given: Any) -> int:
    if not hasattr(os, "fork"):
        raise click.ClickException("a rehearsal needs Linux or macOS. On Windows, run it under WSL 2")
    from fsdplint.rehearsal.procedure import rehearse
    from fsdplint.rehearsal.sandbox.confinement import probe

    options = _options(**given)
    confinement = probe()
    if not confinement.writes and not unconfined:
        _ask()
    with _ending_on_signals():
        outcome = rehearse(options, confinement, _Progress())
    terminal.write(reports.render(output_format, outcome, terminal.paint_for(sys.stdout)), sys.stdout)
    return ("exact", "faulty", "inconclusive").index(outcome.verdict)


def _options(
    command: tuple[str, ...],
    resume_args: str | None,
    resume: str | None,
    allow: tuple[str, ...],
    link: tuple[str, ...],
    stub: tuple[str, ...],
    keep: str | None,
    **plain: Any,
) -> Options:
    if resume is not None and resume_args is not None:
        raise click.UsageError("give --resume or --resume-args, not both")
    again = (
        _words("--resume", resume) if resume is not None else (*command, *_words("--resume-args", resume_args or ""))
    )
    for words in (command, again):
        _check_program(words)
    allowed = frozenset(kind.lower() for kind in _items(allow))
    if unknown := sorted(allowed.difference(KINDS)):
        raise click.UsageError(f"--allow: {unknown[0]!r} is not one of {', '.join(KINDS)}")
    if missing := [path for path in link if not os.path.exists(path)]:
        raise click.UsageError(f"--link: {missing[0]!r} does not exist")
    if bad := [name for name in _items(stub) if not all(part.isidentifier() for part in name.split("."))]:
        raise click.UsageError(f"--stub: {bad[0]!r} is not a name that `import` takes")
    if keep is not None and (not keep or (os.path.lexists(keep) and (not os.path.isdir(keep) or os.listdir(keep)))):
        raise click.UsageError(f"--keep: {keep!r} is not a new or empty folder")
    links = tuple(map(os.path.abspath, link))
    return Options(command, again, os.getcwd(), allowed, links, _items(stub), keep and os.path.abspath(keep), **plain)


def _words(option: str, text: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(text))
    except ValueError as error:
        raise click.UsageError(f"{option}: {str(error).lower()}") from None


def _items(values: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(item.strip() for value in values for item in value.split(",") if item.strip())


def _check_program(words: tuple[str, ...]) -> None:
    program = next((word for word in words if not word.partition("=")[0].isidentifier() or "=" not in word), None)
    if program is None:
        raise click.UsageError("the command names no program")
    if os.path.basename(program) in _ELSEWHERE:
        raise click.UsageError(f"`{program}` would run the job elsewhere. Give the command that it runs")
    if not shutil.which(program):
        is_script = os.path.isfile(program)
        hint = "Put `python` or `bash` before it" if is_script else "Activate the job's environment first"
        raise click.UsageError(f"{program!r} is not a program that can be run. {hint}")


def _ask() -> None:
    risk = (
        "This system cannot confine the job's writes. It runs in a copy of this folder, but can still change your "
        "files through an absolute path, or through a link to large data."
    )
    if not sys.stdin or not sys.stdin.isatty():
        raise click.ClickException(f"{risk} Pass --unconfined to run it all the same")
    if not click.confirm(f"{risk} Run it?", err=True):
        raise click.ClickException("nothing was run")


@contextlib.contextmanager
def _ending_on_signals() -> Iterator[None]:
    """As Ctrl-C does, so that the scratch folder is removed when a CI system cancels the step."""

    def end(number: int, _: object) -> None:
        raise SystemExit(128 + number)

    before = {number: signal.signal(number, end) for number in (signal.SIGTERM, signal.SIGHUP)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class _Progress:
    """A line for each run. On a terminal it also counts the seconds and the steps."""

    def __init__(self) -> None:
        self._live, self._start, self._shown = sys.stderr.isatty(), time.monotonic(), ""

    def __call__(self, run: str, state: str, done: bool) -> None:
        line = printable(f"{run}: {state} ({time.monotonic() - self._start:.0f} s)")
        if self._live and (done or line != self._shown):
            columns = terminal.paint_for(sys.stderr).columns or 80
            terminal.write(f"\r\x1b[K{line}\n" if done else f"\r\x1b[K{line[: columns - 1]}", sys.stderr)
        elif done:
            terminal.say(line)
        self._shown = line
        if done:
            self._start = time.monotonic()
