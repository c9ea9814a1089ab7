"""Each rule that runs in both gives the same code from a program's source and from its live objects.

The program is linted as it is. It is then run with its saver replaced by the guard.
"""

import json
import os
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp

from fsdplint.runtime import CheckpointError, check, export, save
from fsdplint_rules import catalogue
from tests.runtime.jobs import rank, succeed

START = """
import argparse, uuid
import lightning as L
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from lightning.fabric.strategies import FSDPStrategy
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP, fully_shard
from torch.distributed.fsdp.wrap import ModuleWrapPolicy

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(8, 4)
        self.head = nn.Linear(4, 8)

    def forward(self, tokens):
        return self.head(self.embed(tokens))

def step(model, optimizer):
    model(torch.arange(8)).sum().backward()
    optimizer.step()

def on_rank_0(payload):
    if dist.get_rank() == 0:
        torch.save(payload, "last.pt")

if not dist.is_initialized():
    dist.init_process_group("gloo")
cpu, mesh = torch.device("cpu"), init_device_mesh("cpu", (2,))
model = Net()
"""
FABRIC = """
fabric = L.Fabric(devices=2, strategy=FSDPStrategy())
fabric.launch()
model = fabric.setup_module(model)
"""
PROGRAMS = {
    "FSDP101": """
on_rank_0({"model": FSDP(model, device_id=cpu)})
""",
    "FSDP102": """
fully_shard(model, mesh=mesh)
on_rank_0({"optimizer": torch.optim.Adam(model.parameters())})
""",
    "FSDP103": FABRIC
    + """
optimizer = fabric.setup_optimizers(torch.optim.Adam(model.parameters()))
on_rank_0({"scheduler": torch.optim.lr_scheduler.StepLR(optimizer, 1)})
""",
    "FSDP104": """
class Task(L.LightningModule):
    def __init__(self, net: nn.Module):
        super().__init__()
        self.save_hyperparameters()
        self.net = net

    def training_step(self, batch):
        return self.net(batch).sum()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())

strategy = L.pytorch.strategies.FSDPStrategy(auto_wrap_policy={nn.Linear})
trainer = L.Trainer(devices=2, strategy=strategy, max_steps=1, logger=False, enable_checkpointing=False)
trainer.fit(Task(nn.Sequential(nn.Linear(4, 4))), torch.utils.data.DataLoader(torch.ones(8, 4)))
trainer.save_checkpoint("last.ckpt")
""",
    "FSDP105": """
fully_shard(model, mesh=mesh)
on_rank_0({"model": model.state_dict()})
""",
    "FSDP106": """
model = FSDP(model, device_id=cpu)
optimizer = torch.optim.Adam(model.parameters())
step(model, optimizer)
on_rank_0({"optimizer": optimizer.state_dict()})
""",
    "FSDP107": """
model = FSDP(model, device_id=cpu)
on_rank_0({"model": model.module.state_dict()})
""",
    "FSDP108": """
on_rank_0({"args": argparse.Namespace(rate=1)})
dist.barrier()
torch.load("last.pt")
""",
    "FSDP110": """
dcp.save({"rng": torch.get_rng_state(), "step": 1}, checkpoint_id="last")
""",
    "FSDP201": """
if dist.get_rank() == 0:
    dcp.save({"step": 1}, checkpoint_id="last")
""",
    "FSDP205": """
fully_shard(model, mesh=mesh)
dcp.save({"model": model}, checkpoint_id=f"run-{uuid.uuid4()}")
""",
    "FSDP401": """
optimizer = torch.optim.Adam(model.parameters())
fully_shard(model, mesh=mesh)
step(model, optimizer)
dcp.save({"model": model, "optimizer": optimizer}, checkpoint_id="last")
""",
    "FSDP402": """
optimizer = torch.optim.Adam(model.parameters())
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
optimizer = torch.optim.Adam(model.parameters())
step(model, optimizer)
scheduler.step()
dcp.save({"model": model, "optimizer": optimizer, "scheduler": scheduler}, checkpoint_id="last")
""",
    "FSDP403": """
model.head.weight = model.embed.weight
fully_shard(model.embed, mesh=mesh)
fully_shard(model, mesh=mesh)
dcp.save({"model": model}, checkpoint_id="last")
""",
    "FSDP404": """
model = FSDP(model, device_id=cpu, ignored_modules=[model.head])
step(model, torch.optim.Adam(model.parameters()))
dcp.save({"model": model}, checkpoint_id="last")
""",
    "FSDP602": FABRIC
    + """
fabric.save("last", {"one": model, "two": fabric.setup_module(Net())})
""",
    "FSDP603": FABRIC
    + """
fabric.save("s3://bucket/last", {"model": model})
""",
}
# These are about the call, not the payload, so it takes a real `save` to see them.
NEED_A_SAVE = ("FSDP201", "FSDP205")


def run_with_the_guard():
    import lightning

    def judge(payload, path, sink):
        try:
            if code == "FSDP603":
                export(payload["model"], path)  # the guard's one call that takes no URL
            findings = save(payload, path, timeout=1 if code == "FSDP201" else 120) if code in NEED_A_SAVE else None
        except CheckpointError as error:
            findings = error.findings
        codes[code] = sorted({finding.code for finding in findings or check(payload, sink)})

    def hyperparameters(trainer):
        return {"hyper_parameters": dict(trainer.lightning_module.hparams)}

    def torch_save(payload, path, stock=torch.save, **options):
        """Pickling a tensor calls `torch.save` too, on a buffer."""
        return judge(payload, path, "torch.save") if isinstance(path, str) else stock(payload, path, **options)

    torch.save, torch.load = torch_save, lambda path: None
    dcp.save = lambda payload, checkpoint_id: judge(payload, checkpoint_id, "dcp")
    lightning.Fabric.save = lambda _, path, payload: judge(payload, path, "fabric")
    lightning.Trainer.save_checkpoint = lambda trainer, path: judge(hyperparameters(trainer), path, "torch.save")
    codes, environment = {}, dict(os.environ)
    for code in PROGRAMS:
        exec(START + PROGRAMS[code], {"__name__": "__main__"})
        os.environ.update(environment)  # a Trainer clears some after a fit
        dist.barrier()
    if rank() == 0:
        Path("codes.json").write_text(json.dumps(codes))


@pytest.fixture(scope="module")
def live_codes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parity")
    succeed(run_with_the_guard, folder, family="lightning", cpu=True)
    return json.loads((folder / "codes.json").read_text())


@pytest.mark.parametrize("code", PROGRAMS)
def test_source_and_live_objects_give_the_same_code(code, live_codes, tmp_path):
    pytest.importorskip("libcst")
    from fsdplint.engine import Checker
    from fsdplint.project.settings import Settings

    (tmp_path / "train.py").write_text(START + PROGRAMS[code])
    report = Checker(Settings(root=str(tmp_path)), cache=False, jobs=1).check([tmp_path / "train.py"])
    assert sorted({diagnostic.code for diagnostic in report.diagnostics}) == live_codes[code] == [code]


def test_every_rule_that_runs_in_both_is_here():
    assert {rule.code for rule in catalogue.rules() if {"static", "guard"} <= set(rule.runs)} == PROGRAMS.keys()
