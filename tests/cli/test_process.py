"""What only a real process shows: terminals, pipes, encodings and imports."""

import contextlib
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.sources import CLIP

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "fsdplint"]


@pytest.fixture(autouse=True)
def environment(project, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(str(ROOT / folder) for folder in (".", "rules", "runtime")))
    monkeypatch.setenv("TERM", "xterm")
    project.write({"é.py": CLIP})


def on_terminal(*command):
    ours, theirs = pty.openpty()
    with subprocess.Popen(command, stdout=theirs, stderr=theirs), open(ours, "rb", buffering=0) as screen:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # how Linux says that the other end has closed
            while chunk := screen.read(4096):
                shown += chunk
    return shown.decode()


def test_a_terminal_gets_colour(monkeypatch):
    assert "\x1b[1;31mFSDP408 error\x1b[0m" in on_terminal(*COMMAND)
    assert "\x1b[32m+model.clip_grad_norm_" in on_terminal(*COMMAND, "--diff")
    monkeypatch.setenv("NO_COLOR", "1")
    assert "é.py:6:1: FSDP408 error" in on_terminal(*COMMAND)


def test_rules_and_explain_are_laid_out_on_a_terminal():
    assert "Wrapping" in on_terminal(*COMMAND, "rules")
    page = on_terminal(*COMMAND, "explain", "FSDP408")
    assert "Why it matters" in page
    assert "```" not in page


def test_a_long_run_shows_a_bar():
    impatient = "from fsdplint.cli import main, terminal; terminal._PATIENCE = 0; main()"
    shown = on_terminal(sys.executable, "-c", impatient, "--no-cache")
    assert shown.index("Checking") < shown.index("\x1b[?25h") < shown.index("FSDP408")


def test_an_ascii_pipe_gets_escapes_and_no_colour(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    finished = subprocess.run(COMMAND, capture_output=True)
    assert (finished.returncode, finished.stderr) == (1, b"")
    assert finished.stdout.startswith(b"\\xe9.py:6:1: FSDP408 error")


def test_a_reader_that_leaves_early_does_not_change_the_status():
    with subprocess.Popen(COMMAND, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 1)


def test_a_warm_run_imports_nothing_heavy(project):
    def imported():
        log = subprocess.run([sys.executable, "-X", "importtime", *COMMAND[1:]], capture_output=True, text=True).stderr
        return {line.rpartition("|")[2].strip() for line in log.splitlines()}

    project.write({"pyproject.toml": '[tool.fsdplint]\nignore = ["FSDP303"]'})
    cold, warm = imported(), imported()
    assert "libcst" in cold
    assert "torch" not in cold
    assert not warm & {"libcst", "yaml", "rich", "fsdplint.analysis"}
