import lightning as L
from torch import nn
from torch.optim import SGD
from torch.optim.lr_scheduler import ExponentialLR

fabric = L.Fabric(accelerator="cpu", devices=1)
model = nn.Linear(8, 2)
model, optimizer = fabric.setup(model, SGD(model.parameters(), lr=0.1))
scheduler = ExponentialLR(optimizer, gamma=0.5)
state = {"model": model, "optimizer": optimizer, "scheduler": scheduler}  #-
#+ state = {"model": model, "optimizer": optimizer}
for step in range(3):
    optimizer.step()
    scheduler.step()
    if step == 1:
        fabric.save("last.ckpt", state)  #-
        #+ fabric.save("last.ckpt", {**state, "scheduler": scheduler.state_dict()})

fabric.load("last.ckpt", state)  #-
#+ scheduler.load_state_dict(fabric.load("last.ckpt", state)["scheduler"])
assert scheduler.last_epoch == 2
