import lightning as L
import torch
from torch.optim import AdamW
from torch.optim.lr_scheduler import CosineAnnealingLR

from tiny import build_model

fabric = L.Fabric(devices=2, strategy="fsdp")
fabric.launch()


def build():
    model = fabric.setup_module(build_model())
    optimizer = fabric.setup_optimizers(AdamW(model.parameters()))
    return model, optimizer, CosineAnnealingLR(optimizer, T_max=10)


model, optimizer, scheduler = build()
fabric.backward(model(torch.ones(4, 8)).sum())
optimizer.step()
scheduler.step()
fabric.save("last", {"model": model, "optimizer": optimizer, "scheduler": scheduler})

model, optimizer, scheduler = build()
fabric.load("last", {"model": model, "optimizer": optimizer, "scheduler": scheduler})  #-
#+ scheduler.load_state_dict(fabric.load("last", {"model": model, "optimizer": optimizer})["scheduler"])
assert scheduler.last_epoch == 1, f"the schedule resumed at step {scheduler.last_epoch}"
