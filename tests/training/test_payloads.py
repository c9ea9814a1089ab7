"""What the analysis knows of the models, optimizers and schedulers in a save."""

from pathlib import Path

import pytest

from fsdplint.configs import Evidence
from fsdplint.engine.program import Program
from fsdplint.engine.sources import Sources
from fsdplint_rules.library import load_library

HEAD = """
import argparse, copy, torch
from torch import nn
from torch.distributed.checkpoint.state_dict import get_model_state_dict, get_optimizer_state_dict
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel as DDP
import elsewhere
args = argparse.ArgumentParser().parse_args()
model = nn.Linear(2, 2)
"""
MERGED = """
parts = [model, nn.Linear(2, 2)] if args.pipeline else [model]
for part in parts:
    fully_shard(part)
optimizers = [torch.optim.AdamW(part.parameters()) for part in parts]
state = {k: v for each in map(%s) for k, v in each.items()}
"""
UNDERSTOOD = {
    "merged models": (MERGED % "get_model_state_dict, parts", "model state (sharded)"),
    "merged optimizers": (MERGED % "get_optimizer_state_dict, parts, optimizers", "optimizer state (sharded)"),
    "filtered and renamed": (
        "state = {}\nfor k, v in model.state_dict().items():\n    if 'a' in k:\n        state[k[2:]] = v.cpu()",
        "model state (full)",
    ),
    "partly converted": (
        "state = {k: elsewhere.pack(v) if 'a' in k else v for k, v in model.state_dict().items()}",
        "model state (unknown layout)",
    ),
    "a class without a row": ("state = elsewhere.UNet(4).to('cuda').state_dict()", "model state (full)"),
    "from_pretrained": ("state = elsewhere.UNet.from_pretrained('x').state_dict()", "model state (full)"),
    "synced batch norms": (
        "state = DDP(nn.SyncBatchNorm.convert_sync_batchnorm(model)).module.state_dict()",
        "model state (full)",
    ),
    "a copy of a replica": ("state = copy.deepcopy(DDP(model)).module.state_dict()", "model state (full)"),
    "an average": ("state = torch.optim.swa_utils.AveragedModel(model).module.state_dict()", "model state (full)"),
    "wrapped under a flag": ("state = (DDP(model) if args.ddp else model).module.state_dict()", "model state (full)"),
    "shown to a logger": ("elsewhere.watch(model)\nstate = model.state_dict()", "model state (full)"),
    "an outside factory": ("state = elsewhere.create_optimizer(args, model).state_dict()", "optimizer state (full)"),
    "plain values": (
        "for epoch in range(3):\n    state = {'epoch': epoch, 'rate': args.rate, 'name': f'run{epoch}'}",
        'state["rate"]: value',
    ),
}
NOT_UNDERSTOOD = {
    "perhaps sharded": "elsewhere.shard(model)\nstate = model.state_dict()",
    "perhaps a wrapper": "state = elsewhere.Engine(model).to('cuda').state_dict()",
    "anything": "state = {'extra': elsewhere.extra()}",
}


def save_in(folder, body):
    file = folder / "main.py"
    file.write_text(f"{HEAD}{body}\ntorch.save(state, 'last.pt')\n")
    evidence = Evidence(str(folder), [str(file)], lambda name: Path(name).read_bytes())
    outcome = Program(Sources(str(folder), [str(file)]), load_library(), evidence).analyse(str(file))
    (save,) = (site for site in outcome.sites if site.kind == "save")
    return save


@pytest.mark.parametrize(("body", "held"), UNDERSTOOD.values(), ids=UNDERSTOOD)
def test_the_owner_and_its_wrapper_are_known(tmp_path, body, held):
    save = save_in(tmp_path, body)
    assert held in save.text
    assert not save.lost


@pytest.mark.parametrize("body", NOT_UNDERSTOOD.values(), ids=NOT_UNDERSTOOD)
def test_what_is_not_known_is_not_claimed(tmp_path, body):
    assert save_in(tmp_path, body).lost
