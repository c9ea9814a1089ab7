import importlib.util
import re
import textwrap

import pytest

from tests import ranks

IMPORTS = """\
import copy, os, time, torch, torch.distributed as dist, torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP, fully_shard
from fsdplint.runtime import CheckpointError, watch

def net(): return nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
def fsdp1(module, **options): return FSDP(module, device_id=torch.device("cpu"), **options)
def fsdp2(module): return fully_shard(module, mesh=dist.device_mesh.init_device_mesh("cpu", (dist.get_world_size(),)))
def train(model, optimizer, steps=1):
    for _ in range(steps):
        optimizer.zero_grad(); model(torch.ones(2, 4)).sum().backward(); optimizer.step()
rank = int(os.environ["RANK"])
"""


class Script:
    """A program that has run on real ranks."""

    def __init__(self, text, job):
        self.text, self.job, self.output = text, job, job.output
        self.findings = [
            (code, int(row)) for row, code in re.findall(r"main\.py:(\d+): fsdplint (FSDP\d+)", job.output)
        ]

    @property
    def quiet(self):
        """No finding, and no check that failed."""
        return "fsdplint FSDP" not in self.output and "is now off" not in self.output

    def row(self, mark="# here"):
        return next(row for row, line in enumerate(self.text.splitlines(), 1) if mark in line)

    def __repr__(self):
        return repr(self.job)


@pytest.fixture
def require():
    """Skips a test whose family of libraries is absent, as it is beside an old torch. Only the ranks import them."""

    def check(family):
        for library in {"accelerate": ("accelerate", "transformers", "peft")}.get(family, (family,)):
            if importlib.util.find_spec(library) is None:
                pytest.skip(f"needs {library}")

    return check


@pytest.fixture
def script(tmp_path, require):
    def run(body, ok=True, **options):
        require(options.get("family", "torch"))
        text = IMPORTS + textwrap.dedent(body)
        (tmp_path / "main.py").write_text(text)
        ran = Script(text, ranks.run(tmp_path, limit=120, **options))
        assert ran.job.ok == ok, ran
        return ran

    return run
