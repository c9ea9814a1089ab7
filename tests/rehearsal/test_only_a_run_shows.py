"""Faults from public bug reports that no reading of the source finds."""

import pytest

from tests.rehearsal.asking import kinds, opt_in, rehearse


@pytest.mark.parametrize(
    ("command", "resume", "expected", "words"),
    [
        pytest.param("python swapped_average.py", "", ["weights"], "the weights are not", marks=opt_in),
        pytest.param(
            "python weights_alone.py", "{checkpoint}", ["data", "optimizer", "schedule"], "afresh", marks=opt_in
        ),
        pytest.param("python wrong_unit.py", "{checkpoint}", ["data"], "ends after step 6, where", marks=opt_in),
        pytest.param("python adapter.py", "--resume {checkpoint}", ["weights"], "norm.weight` is as at", marks=opt_in),
        pytest.param("python adapter.py --resized", "--resume {checkpoint}", ["crash"], "size mismatch", marks=opt_in),
        ("torchrun --nproc-per-node 8 uneven.py", "", ["hang"], "run out of batches"),
    ],
)
def test_it_is_found(tmp_path, command, resume, expected, words):
    report = rehearse(tmp_path, command, "--resume-args", resume)
    assert kinds(report) == expected, report["faults"]
    assert words in report["faults"][0]["message"]
