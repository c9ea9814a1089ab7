import lightning as L
import torch
from torch.optim import AdamW
from torch.optim.lr_scheduler import StepLR

from tiny import build_model

fabric = L.Fabric(accelerator="cpu", devices=1)
model = build_model()
model, optimizer = fabric.setup(model, AdamW(model.parameters()))
scheduler = StepLR(optimizer, step_size=10)
torch.save({"model": model.state_dict(), "scheduler": scheduler}, "last.pt")  #-
#+ torch.save({"model": model.state_dict(), "scheduler": scheduler.state_dict()}, "last.pt")
assert torch.load("last.pt")["scheduler"]["step_size"] == 10
