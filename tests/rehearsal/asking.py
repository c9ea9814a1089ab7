"""Runs `fsdplint rehearse` as a user would."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs")
FSDPLINT = (sys.executable, "-m", "fsdplint", "rehearse")
ENVIRONMENT = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
opt_in = pytest.mark.skipif(not os.environ.get("FSDPLINT_ALL_REHEARSALS"), reason="set FSDPLINT_ALL_REHEARSALS=1")


def start(folder, *words, env=None, **keywords):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    variables = {**ENVIRONMENT, **(env or {})}
    return subprocess.Popen([*FSDPLINT, *map(str, words)], cwd=folder, env=variables, text=True, **pipes | keywords)


def ask(folder, *words, **keywords):
    process = start(folder, *words, **keywords)
    output, errors = process.communicate(timeout=900)
    return subprocess.CompletedProcess(words, process.returncode, output, errors)


def rehearse(folder, command, *options, **keywords):
    """The JSON report. A program that the command names is copied into the folder."""
    words = command.split() if isinstance(command, str) else command
    for word in words:
        if word.endswith(".py") and not (folder / word).exists():
            shutil.copy(PROGRAMS / word, folder)
    done = ask(folder, "--output-format", "json", *options, "--", *words, **keywords)
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    assert done.returncode == ("exact", "faulty", "inconclusive").index(report["verdict"])
    return report


def kinds(report):
    assert report["obstacle"] is None, report["obstacle"]
    return sorted({fault["kind"] for fault in report["faults"]})


def write(folder, name, text):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(textwrap.dedent(text).lstrip())
