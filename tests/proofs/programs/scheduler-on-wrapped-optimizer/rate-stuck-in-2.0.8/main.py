import lightning as L
from torch import nn
from torch.optim import SGD
from torch.optim.lr_scheduler import ExponentialLR

fabric = L.Fabric(accelerator="cpu", devices=1)


def build():
    model = nn.Linear(8, 2)
    inner = SGD(model.parameters(), lr=0.1)
    model, optimizer = fabric.setup(model, inner)
    scheduler = ExponentialLR(optimizer, gamma=0.5)  #-
    #+ scheduler = ExponentialLR(inner, gamma=0.5)
    return model, inner, optimizer, scheduler


model, inner, optimizer, scheduler = build()
optimizer.step()
scheduler.step()
fabric.save("last.ckpt", {"model": model, "optimizer": optimizer, "scheduler": scheduler.state_dict()})

model, inner, optimizer, scheduler = build()
rest = fabric.load("last.ckpt", {"model": model, "optimizer": optimizer})  #-
#+ rest = fabric.load("last.ckpt", {"model": model, "optimizer": inner})
scheduler.load_state_dict(rest["scheduler"])
optimizer.step()
scheduler.step()
assert inner.param_groups[0]["lr"] == 0.025, f"the rate in use is {inner.param_groups[0]['lr']}"
