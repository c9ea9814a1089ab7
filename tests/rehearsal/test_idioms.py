"""What a script for GPUs may do."""

import json

import pytest

from tests.rehearsal.asking import PROGRAMS, rehearse

UNTRUE = ("is_cuda", "same_device")  # a tensor says where it really is


def test_gpu_idioms_run_on_the_cpu(tmp_path):
    rehearse(tmp_path, "python idioms.py", "--keep", "kept")
    lines = (tmp_path / "kept" / "run-1.log").read_text().splitlines()
    failed = json.loads(next(line for line in lines if line.startswith("failed:")).removeprefix("failed:"))
    assert tuple(failed) == UNTRUE, failed


@pytest.mark.parametrize("idiom", UNTRUE)
def test_one_that_cannot_is_named_with_its_line(tmp_path, idiom):
    obstacle = rehearse(tmp_path, f"python idioms.py {idiom}")["obstacle"]
    source = (PROGRAMS / obstacle["file"]).read_text().splitlines()
    assert source[obstacle["row"] - 1].strip().startswith(f'"{idiom}"')
    assert "each tensor says that it is on the CPU" in obstacle["advice"]
