import lightning as L
from torch import nn
from torch.optim import SGD
from torch.optim.lr_scheduler import ExponentialLR

fabric = L.Fabric(accelerator="cpu", devices=1)
model = nn.Linear(8, 2)
model, optimizer = fabric.setup(model, SGD(model.parameters(), lr=0.1))
scheduler = ExponentialLR(optimizer, gamma=0.5)
for _ in range(3):
    optimizer.step()
    scheduler.step()
fabric.save("last.ckpt", {"model": model, "optimizer": optimizer, "scheduler": scheduler})  #-
#+ fabric.save("last.ckpt", {"model": model, "optimizer": optimizer, "scheduler": scheduler.state_dict()})

restored = ExponentialLR(optimizer, gamma=0.5)
restored.load_state_dict(fabric.load("last.ckpt")["scheduler"])
assert restored.last_epoch == 3
