"""A framework's own save or load says what it holds, and under which wrapper if anything in view decides that."""

import textwrap

import pytest

from fsdplint.configs import Evidence
from fsdplint.engine.program import Program
from fsdplint.engine.sources import Sources
from fsdplint_rules.library import load_library

ACCELERATE = """
import torch
from accelerate import Accelerator

def resume(runner):
    runner.load_state("in")

class Job:
    def __init__(self):
        self.runner = Accelerator()
        net = torch.nn.Linear(4, 4)
        self.net, self.optimizer = self.runner.prepare(net, torch.optim.AdamW(net.parameters()))

    def run(self):
        resume(self.runner)
        self.runner.save_state("out")

Job().run()
"""
TRANSFORMERS = """
from transformers import AutoModel, Trainer, TrainingArguments

trainer = Trainer(AutoModel.from_pretrained("name"), TrainingArguments("out", fsdp="full_shard"))
trainer.train(resume_from_checkpoint=True)
trainer.save_model()
"""
DEEPSPEED = """
import deepspeed, torch

net = torch.nn.Linear(4, 4)
engine, *_ = deepspeed.initialize(model=net, optimizer=torch.optim.AdamW(net.parameters()), config={})
engine.load_checkpoint("in")
deepspeed.DeepSpeedEngine.save_checkpoint(engine, save_dir="out")
"""
LIGHTNING = """
import lightning as L

class Net(L.LightningModule):
    pass

L.Trainer(devices=2, strategy="fsdp").fit(Net())
"""
FABRIC = """
import lightning as L, torch

fabric = L.Fabric(devices=2, strategy="fsdp")
state = {"net": fabric.setup(torch.nn.Linear(4, 4))}
fabric.load("in", state)
fabric.save("out", state)
"""


def checkpoints(root, code, **others):
    for name, text in {"train.py": textwrap.dedent(code), **others}.items():
        (root / name).write_text(text)
    files, script = sorted(map(str, root.iterdir())), str(root / "train.py")
    evidence = Evidence(str(root), files, lambda file: (root / file).read_bytes())
    sites = Program(Sources(str(root), [script]), load_library(), evidence).analyse(script).sites
    return [site for site in sites if site.kind != "wrap"]


@pytest.mark.parametrize(
    ("code", "count", "held"),
    [
        (ACCELERATE, 2, ["FSDP1", "prepared[0]: module", "prepared[1]: optimizer"]),
        (TRANSFORMERS, 2, ["FSDP", "model: model state"]),
        (DEEPSPEED, 2, ["module: module (DeepSpeed)", "optimizer: optimizer"]),
        (LIGHTNING, 1, ["FSDP1", "state_dict: model state"]),
        (FABRIC, 2, ['state["net"]: module (FSDP1)']),
    ],
    ids=["accelerate", "transformers", "deepspeed", "lightning", "fabric"],
)
def test_each_save_and_load_lists_what_it_holds(tmp_path, code, count, held):
    found = checkpoints(tmp_path, code, **({"a.yaml": "distributed_type: FSDP\n"} if code is ACCELERATE else {}))
    assert len(found) == count
    assert [site.text for site in found if site.lost or not all(part in site.text for part in held)] == []


def test_a_config_for_another_reader_does_not_settle_accelerates_wrapper(tmp_path):
    found = checkpoints(tmp_path, ACCELERATE, **{"zero.json": '{"zero_optimization": {"stage": 2}}'})
    assert [(site.by_default, "prepared[1]: optimizer" in site.text) for site in found] == [(True, True)] * 2
