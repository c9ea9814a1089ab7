import lightning as L
import torch
from torch import nn
from torch.optim import AdamW

fabric = L.Fabric(accelerator="cpu", devices=1)


def build():
    model = nn.Linear(8, 2)
    return fabric.setup(model, AdamW([model.weight]), AdamW([model.bias]))


model, first, second = build()
fabric.backward(model(torch.ones(4, 8)).sum())
first.step()
second.step()
fabric.save("last.ckpt", {"model": model, "optimizers": [first, second]})  #-
#+ fabric.save("last.ckpt", {"model": model, "first": first, "second": second})

model, first, second = build()
fabric.load("last.ckpt", {"model": model, "optimizers": [first, second]})  #-
#+ fabric.load("last.ckpt", {"model": model, "first": first, "second": second})
assert first.state and second.state
