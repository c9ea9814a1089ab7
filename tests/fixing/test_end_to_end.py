"""Real findings, fixed in files of awkward kinds."""

import json

import pytest

from fsdplint.cli import run

SET_UP = """\
import torch
import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP

dist.init_process_group()
model = FSDP(torch.nn.Linear(2, 2))
"""
SAVE = 'if dist.get_rank() == 0:\n    torch.save(model.state_dict(), "a.pt")'
FIXED = 'state_dict = model.state_dict()\nif dist.get_rank() == 0:\n    torch.save(state_dict, "a.pt")'


@pytest.fixture
def fix(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FSDPLINT_DEBUG", "1")

    def fixed(name, text):
        (tmp_path / name).write_text(text)
        assert run(["check", "--fix", "--no-cache"]) == 0
        return (tmp_path / name).read_text()

    return fixed


def notebook(*sources):
    cells = [{"cell_type": "code", "outputs": [], "source": source.splitlines(True)} for source in sources]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": ["# Größe"]}, *cells], "nbformat": 4}, indent=1)


def test_a_hoist_stays_in_its_cell(fix):
    before, after = (notebook("%pip install torch\n" + SET_UP, "%%time\n" + save, "!ls") for save in (SAVE, FIXED))
    assert fix("train.ipynb", before) == after


def test_an_import_goes_below_a_cell_magic(fix):
    start = "%%writefile train.py\n{}import torch\nfrom torch.distributed import fsdp\n"
    wrap = "fsdp.FullyShardedDataParallel(torch.nn.Linear(2, 2), auto_wrap_policy={})"
    policy = "fsdp.wrap.size_based_auto_wrap_policy"
    before = notebook(start.format("") + wrap.format(f"{policy}(min_num_params=9)"))
    after = notebook(
        start.format("import functools\n\n") + wrap.format(f"functools.partial({policy}, min_num_params=9)")
    )
    assert fix("train.ipynb", before) == after


def test_the_last_of_600_branches(fix):
    chain = "".join(f"{'el' * bool(n)}if mode == {n}:\n    pass\n" for n in range(600)) + "else:\n"
    before, after = (SET_UP + chain + "    " + save.replace("\n", "\n    ") + "\n" for save in (SAVE, FIXED))
    assert fix("train.py", before) == after


def test_syntax_newer_than_this_python(fix):
    newer = 'type Pair[T] = tuple[T, T]\nprint(f"{"nested"}")\n'
    assert fix("train.py", SET_UP + newer + SAVE) == SET_UP + newer + FIXED
