import lightning as L
from torch.optim import SGD
from torch.optim.lr_scheduler import StepLR

from tiny import build_model, train

fabric = L.Fabric(accelerator="cpu", devices=1)


def build():
    model = build_model()
    model, optimizer = fabric.setup(model, SGD(model.parameters(), lr=0.1))
    return model, optimizer, StepLR(optimizer, step_size=4)


model, optimizer, scheduler = build()
train(model, optimizer, scheduler)
fabric.save("last.ckpt", {"model": model, "optimizer": optimizer, "scheduler": scheduler.state_dict()})

model, optimizer, scheduler = build()
schedule = {}
state = {"model": model, "optimizer": optimizer, "scheduler": schedule}  #!
fabric.load("last.ckpt", state)  #!
scheduler.load_state_dict(schedule)  #-
#+ scheduler.load_state_dict(state["scheduler"])
assert scheduler.last_epoch == 3, f"the schedule resumed at step {scheduler.last_epoch}"
