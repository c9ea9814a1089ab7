from accelerate import Accelerator
from torch.optim import AdamW
from torch.optim.lr_scheduler import LambdaLR

from tiny import build_model, train


def run(steps, resume=False):
    accelerator = Accelerator()
    model = build_model()
    optimizer = AdamW(model.parameters())
    scheduler = LambdaLR(optimizer, lambda step: 1 / (1 + step))  #!
    model, optimizer = accelerator.prepare(model, optimizer)
    #+ accelerator.register_for_checkpointing(scheduler)
    if resume:
        accelerator.load_state("checkpoint")  #!
    train(model, optimizer, scheduler, steps)
    accelerator.save_state("checkpoint")
    accelerator.wait_for_everyone()
    return scheduler.last_epoch


run(3)
assert run(2, resume=True) == 5, "the schedule restarted"
