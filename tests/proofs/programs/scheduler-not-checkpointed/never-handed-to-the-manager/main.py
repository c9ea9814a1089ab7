from torch.optim import AdamW
from torch.optim.lr_scheduler import CosineAnnealingLR
from torch.testing import assert_close

from manager import CheckpointManager
from tiny import build_model, train


def run(steps, resume=False):
    model = build_model()
    optimizer = AdamW(model.parameters(), lr=0.1)
    scheduler = CosineAnnealingLR(optimizer, T_max=10)  #!
    manager = CheckpointManager("last.pt", model=model, optimizer=optimizer)  #-
    #+ manager = CheckpointManager("last.pt", model=model, optimizer=optimizer, scheduler=scheduler)
    if resume:
        manager.load()
    train(model, optimizer, scheduler, steps)
    manager.save()
    return optimizer.param_groups[0]["lr"]


uninterrupted = run(5)
run(3)
assert_close(run(2, resume=True), uninterrupted, msg="the schedule restarted")
