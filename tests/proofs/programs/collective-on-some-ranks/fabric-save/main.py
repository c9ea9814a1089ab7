import lightning as L
import torch
from torch.optim import AdamW

from tiny import build_model

fabric = L.Fabric(devices=2, strategy="ddp")
fabric.launch()
model = build_model()
model, optimizer = fabric.setup(model, AdamW(model.parameters()))
for step in range(3):
    fabric.backward(model(torch.ones(4, 8)).sum())
    optimizer.step()
    if fabric.global_rank == 0:  #-
        fabric.save("last.ckpt", {"model": model, "step": step})  #-
    #+ fabric.save("last.ckpt", {"model": model, "step": step})
assert fabric.load("last.ckpt")["step"] == 2
