"""Files as people save them, from the check to the fix."""

import pytest

from fsdplint.reports.formats import FORMATS

MIXED_INDENTS = """\
import torch
import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP


def export(model, wanted):
    if wanted:
\t    if dist.get_rank() == 0:
\t    \ttorch.save(model.state_dict(), "weights.pt")
    return wanted


export(FSDP(torch.nn.Linear(8, 8)), True)
"""
SCRIPT = "accelerate launch --use_fsdp --fsdp_state_dict_type SHARDED_STATEDICT train.py  # café\r\n"
CONFIG = "# café\r\ndistributed_type: FSDP\r\nfsdp_config:\r\n  fsdp_state_dict_type: SHARDED_STATEDICT\r\n"


def test_an_indent_that_does_not_extend_the_outer_one(project):
    project.write({"a.py": MIXED_INDENTS})
    (found,) = project.findings("--fix", "--unsafe-fixes")
    assert (found["code"], found["location"]) == ("FSDP201", {"row": 9, "column": 18})
    assert project.read("a.py") == MIXED_INDENTS


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("run.sh", SCRIPT, "latin-1"),
        ("run.sh", SCRIPT, "utf-8-sig"),
        ("a.yaml", CONFIG, "utf-8-sig"),
        ("a.yaml", CONFIG, "utf-16"),
        ("a.yaml", "\ufeff" + CONFIG, "utf-16-be"),
    ],
    ids=range(5),
)
def test_a_fix_keeps_the_encoding(project, name, text, encoding):
    project.write({name: text.encode(encoding), "train.py": ""})
    for style in FORMATS:
        assert "FSDP50" in project.run("--output-format", style).out
    assert "SHARDED_STATE_DICT" in project.run("--diff", "--unsafe-fixes").stdout.replace(b"\0", b"").decode("latin-1")
    assert project.found("--fix", "--unsafe-fixes") == []
    assert (project.root / name).read_bytes() == text.replace("STATEDICT", "STATE_DICT").encode(encoding)
