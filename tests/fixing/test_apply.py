"""The loop, driven by a toy linter: `old` is a fault whose repair is `new`, and so on."""

import json
import os
import re
import subprocess

import pytest

from fsdplint.diagnostics import Diagnostic, Edit, Repair
from fsdplint.fixing.apply import fix_all
from fsdplint.fixing.changes import Change, WriteError, diff, write
from fsdplint.project.documents import Document
from fsdplint_rules.places import Span

REPAIRS = {"old": "new", "risky": "bold", "trap": "stuck", "again": "again_again", "wide": "new\u4e2d", "stuck": None}


def linter(*files):
    def check(overlay):
        found = []
        for file in files:
            lines = Document(str(file), overlay.get(str(file), file.read_bytes())).lines
            for row, line in enumerate(lines, 1):
                for word in re.finditer("|".join(REPAIRS), line.replace("bold", "....")):
                    span, new = Span(row, word.start() + 1, row, word.end() + 1), REPAIRS[word[0]]
                    repair = new and Repair("", word[0] != "risky", (Edit(str(file), span, new),))
                    found.append(Diagnostic(word[0], "", "error", "", str(file), span, repair=repair))
        return found

    return check


@pytest.fixture
def script(tmp_path):
    return tmp_path / "train.py"


def test_only_repairs_that_help_are_kept(script):
    script.write_text("old, old\ntrap\nagain\nrisky\nold\n")
    fixed = fix_all(linter(script))
    assert fixed.overlay == {str(script): b"new, new\ntrap\nagain\nrisky\nnew\n"}
    assert [each.code for each in fixed.applied] == ["old"] * 3
    assert [(each.code, bool(each.repair)) for each in fixed.remaining] == [
        ("trap", False),
        ("again", False),
        ("risky", True),
    ]
    write(fixed.changes)
    assert not fix_all(linter(script)).changes
    assert b"bold" in fix_all(linter(script), unsafe=True).changes[0].after


def test_hidden_findings_are_left_but_still_count_as_new(script):
    script.write_text("old\ntrap\n")
    fixed = fix_all(linter(script), visible=lambda found, overlay: [each for each in found if each.code == "trap"])
    assert not fixed.changes


def test_files_that_may_not_be_edited(script):
    script.write_text("old\n")
    assert not fix_all(linter(script), editable=lambda file: False).changes


def test_a_repair_that_the_encoding_cannot_hold(script):
    script.write_bytes(b"# coding: latin-1\nwide\n\xe9 = old\n")
    assert fix_all(linter(script)).changes[0].after == b"# coding: latin-1\nwide\n\xe9 = new\n"


def test_a_notebook_changes_in_one_line(tmp_path):
    notebook = tmp_path / "train.ipynb"
    cells = [{"cell_type": "code", "source": ["%pip install torch\n", "x = old"], "outputs": [{"text": "old"}]}]
    notebook.write_text(json.dumps({"cells": cells}, indent=1))
    (change,) = fix_all(linter(notebook)).changes
    assert change.after == change.before.replace(b"x = old", b"x = new")


def change_of(file, after):
    return Change(str(file), file.read_bytes(), after)


def test_a_write_keeps_the_mode_and_the_link(script, tmp_path):
    script.write_text("old\n")
    script.chmod(0o751)
    link = tmp_path / "link.py"
    link.symlink_to(script)
    write([change_of(link, b"new\n")])
    assert link.is_symlink() and script.read_text() == "new\n" and script.stat().st_mode & 0o777 == 0o751
    assert sorted(os.listdir(tmp_path)) == ["link.py", "train.py"]


@pytest.mark.parametrize("failing", ["fsync", "replace"])
@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failure_at_the_second_file_leaves_both_as_they_were(tmp_path, monkeypatch, failing, error):
    files = [tmp_path / "a.py", tmp_path / "b.py"]
    for file in files:
        file.write_text("old\n")
    real, calls = getattr(os, failing), []

    def flaky(*arguments):
        calls.append(arguments)
        if len(calls) == {"fsync": 3, "replace": 2}[failing]:
            raise error
        return real(*arguments)

    monkeypatch.setattr(os, failing, flaky)
    expected = pytest.raises(WriteError, match=r"b\.py: No space") if isinstance(error, OSError) else None
    with expected or pytest.raises(KeyboardInterrupt):
        write([change_of(file, b"new\n") for file in files])
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"a.py": "old\n", "b.py": "old\n"}


def test_a_file_that_was_saved_meanwhile_is_not_overwritten(script):
    script.write_text("old\n")
    change = change_of(script, b"new\n")
    script.write_text("mine\n")
    with pytest.raises(WriteError, match="changed while it was being checked"):
        write([change])
    assert script.read_text() == "mine\n"


@pytest.mark.parametrize("before", [b"a\nold\n", b"a\r\nold\r\n", b"\xe9\nold", b"\xef\xbb\xbfold\n"])
def test_git_applies_the_diff(tmp_path, before):
    file = tmp_path / "größe 1.py"
    file.write_bytes(before)
    change = change_of(file, before.replace(b"old", b"new"))
    subprocess.run(["git", "apply"], input=diff([change], str(tmp_path)), cwd=tmp_path, check=True)
    assert file.read_bytes() == change.after
