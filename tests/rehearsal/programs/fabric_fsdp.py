"""A Fabric trainer with FSDP1 that resumes exactly from the checkpoint that it is given."""

import sys

import lightning as L
import torch
from lightning.fabric.strategies import FSDPStrategy
from torch import nn

launched = "--launched" in sys.argv
fabric = L.Fabric() if launched else L.Fabric(devices=8, strategy=FSDPStrategy(auto_wrap_policy={nn.Linear}))
launched or fabric.launch()
fabric.seed_everything(0)
model = fabric.setup_module(nn.Sequential(nn.Linear(8, 8), nn.Dropout(0.2), nn.Linear(8, 1)))
optimizer = fabric.setup_optimizers(torch.optim.AdamW(model.parameters(), 1e-2))
state = {"model": model, "optimizer": optimizer, "step": 0}
if "--resume" in sys.argv:
    fabric.load(sys.argv[-1], state)
while state["step"] < 8:
    torch.manual_seed(state["step"] * fabric.world_size + fabric.global_rank)
    fabric.backward(model(torch.randn(4, 8, device=fabric.device)).square().mean())
    optimizer.step()
    optimizer.zero_grad()
    state["step"] += 1
    if state["step"] % 3 == 0:
        fabric.save(f"run/step-{state['step']}", state)
