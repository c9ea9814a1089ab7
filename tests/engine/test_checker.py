import json
from dataclasses import replace

import pytest

from fsdplint.engine.program import Program
from tests.engine.projects import FILES, SINGLE, TRAIN, check, checker, places, write

FOUND = [("FSDP201", "accelerated.py", 7), ("FSDP201", "single.py", 10), ("FSDP201", "train.py", 12)]


def test_findings_have_positions_related_places_and_repairs(project):
    report = check(project)
    assert places(report, project) == FOUND
    assert report.files == tuple(sorted(str(project / name) for name in FILES))
    _, single, across = report.diagnostics
    assert (across.span.column, across.span.end_column) == (9, 32)
    assert (str(project / "kit/saving.py"), 10) in {(each.file, each.span.row) for each in across.related}
    assert {edit.file for edit in single.repair.edits} == {str(project / "single.py")}


@pytest.mark.parametrize("name", ["kit/saving.py", "train.py", "kit"])
def test_one_path_gives_the_findings_that_lie_in_it_or_name_it(project, name):
    assert places(checker(project).check([project / name]), project) == [FOUND[2]]


def test_a_path_is_not_a_prefix_of_another(project):
    write(project, {"sing/__init__.py": ""})
    assert checker(project).check([project / "sing"]).diagnostics == ()


def test_an_overlay_stands_in_for_the_disk_and_leaves_no_trace(project):
    linter = checker(project, cache=True)
    mended = TRAIN.replace("dist.get_rank() == 0", "True").encode()
    overlay = {str(project / "train.py"): mended, str(project / "unsaved.py"): SINGLE.encode()}
    assert places(linter.check([project], overlay), project) == [*FOUND[:2], ("FSDP201", "unsaved.py", 10)]
    assert places(check(project, cache=True), project) == FOUND
    assert places(linter.check([project]), project) == FOUND


def test_config_files_are_judged(project):
    write(project, {"launch.yaml": FILES["launch.yaml"] + "  fsdp_state_dict_typo: FULL_STATE_DICT\n"})
    assert ("FSDP501", "launch.yaml", 5) in places(check(project), project)


def test_a_notebook_is_checked_and_its_coding_comment_means_nothing(tmp_path):
    cells = [{"cell_type": "code", "source": text} for text in ("# coding: latin-1\n!pip install torch é", SINGLE)]
    write(tmp_path, {"a.ipynb": json.dumps({"cells": cells})})
    assert places(check(tmp_path), tmp_path) == [("FSDP201", "a.ipynb", 13)]


def test_fixes_are_built_only_when_they_are_wanted(project):
    plain = checker(project, cache=True).check([project], fixes=False).diagnostics
    full = check(project, cache=True).diagnostics
    assert any(each.repair for each in full)
    assert plain == tuple(replace(each, repair=None) for each in full)


def test_sites_lists_what_was_understood(project):
    sites = checker(project).sites([project / "single.py"])
    assert {("wrap", 8), ("save", 10)} <= {(site.kind, site.span.row) for site in sites}
    assert {site.file for site in sites} == {str(project / "single.py")}


def test_a_fault_in_one_analysis_costs_one_file_and_is_not_cached(project, monkeypatch):
    analyse = Program.analyse
    with monkeypatch.context() as patch:
        patch.setattr(Program, "analyse", lambda self, file: analyse(self, file) if "single.py" not in file else 1 / 0)
        report = check(project, cache=True)
    assert places(report, project) == [FOUND[0], ("FSDP001", "single.py", 1), FOUND[2]]
    assert "ZeroDivisionError" in report.diagnostics[1].message
    assert places(check(project, cache=True), project) == FOUND


def test_a_file_written_during_a_check_is_read_again(project, monkeypatch):
    monkeypatch.setattr("fsdplint.engine.contents._KEPT_BYTES", 0)
    pending = [{"train.py": "import os\n" + TRAIN}]

    def interfere(done, total):
        if done == total and pending:
            write(project, pending.pop())

    report = checker(project, cache=True).check([project], progress=interfere)
    assert places(report, project)[2] == ("FSDP201", "train.py", 13)
    assert report == check(project) == check(project, cache=True)
