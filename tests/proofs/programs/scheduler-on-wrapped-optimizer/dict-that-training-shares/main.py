import lightning as L
import torch
from torch.optim import SGD
from torch.optim.lr_scheduler import StepLR

from tiny import build_model


def fit(fabric, state):
    for step in range(3):
        state["optimizer"].step()
        torch.save({"scheduler": state["scheduler"]}, "last.pt")  #-
        #+ torch.save({"scheduler": state["scheduler"].state_dict()}, "last.pt")
        state["scheduler"].step()


fabric = L.Fabric(accelerator="cpu", devices=1)
model = build_model()
model, optimizer = fabric.setup(model, SGD(model.parameters(), lr=0.1))
fit(fabric, {"optimizer": optimizer, "scheduler": StepLR(optimizer, step_size=10)})
assert torch.load("last.pt")["scheduler"]["last_epoch"] == 2
