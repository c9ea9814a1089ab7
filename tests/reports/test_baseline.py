import re
from dataclasses import replace
from pathlib import Path

import pytest

from fsdplint.project.settings import SettingsError
from fsdplint.reports.baseline import Baseline
from tests.reports.marked import ROOT, documents, finding

SAMPLE = Path(__file__).parent / "data/baseline-v1.json"
CALL = 'clip(model, "norm")'
SOURCE = f"class Trainer:\n    def step(\n        self,\n    ):\n        if x:\n            {CALL}\n"


def new_rows(text, call=CALL, **fields):
    baseline = replace(Baseline.read(str(SAMPLE)), file=f"{ROOT}/baseline.json")
    found = [finding(text, call, skip=skip, **fields) for skip in range(text.count(call))]
    return [each.span.row for each in baseline.new(found, documents({"a.py": text, "b.py": text}))]


def test_the_stored_sample_is_what_is_written_today(tmp_path):
    empty = Baseline(f"{ROOT}/baseline.json")
    baseline = empty.updated([finding(SOURCE, CALL)], documents({"a.py": SOURCE}), lambda file, code: True)
    replace(baseline, file=str(tmp_path / "baseline.json")).write()
    assert (tmp_path / "baseline.json").read_bytes() == SAMPLE.read_bytes()


def test_a_known_finding_stays_quiet_when_it_moves():
    assert new_rows("import os\n\n" + SOURCE) == []
    assert new_rows(SOURCE.replace("step", "renamed").replace("    ", "\t")) == []


def test_a_known_finding_stays_quiet_when_it_is_formatted():
    call = "clip(\r\n    model,  # the root\r\n    'norm',\r\n)"
    assert new_rows(SOURCE.replace(CALL, call), call) == []


def test_of_two_copies_the_added_one_is_new():
    assert new_rows(f"def warm_up():\n    {CALL}\n{SOURCE}") == [2]
    assert new_rows(f"{SOURCE}        {CALL}\n") == [7]


def test_another_rule_file_or_call_is_new():
    assert new_rows(SOURCE, code="FSDP201") == [6]
    assert new_rows(SOURCE, file="b.py") == [6]
    assert new_rows("clip(teacher)", "clip(teacher)") == [1]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ('{"version": 2, "findings": {}}', "it has version 2, and this fsdplint reads version 1"),
        ("[]", "no `version`"),
        ('{"version": 1}', "no list of `findings`"),
        ('{"version": 1, "findings": [{"file": "a.py"}]}', "finding 1 has no text for `code`"),
        ("<<<<<<< HEAD", "not valid JSON"),
    ],
)
def test_a_bad_baseline_is_refused(tmp_path, content, complaint):
    (tmp_path / "known.json").write_text(content)
    with pytest.raises(SettingsError, match=rf"known\.json.*{re.escape(complaint)}"):
        Baseline.read(str(tmp_path / "known.json"))
