from accelerate import Accelerator
from torch.optim import AdamW

from tiny import build_model, train


def run(steps, resume=False):
    accelerator = Accelerator()
    model = build_model()
    optimizer = AdamW(model.parameters())
    if resume:  #-
        accelerator.load_state("checkpoint")  #-
    model, optimizer = accelerator.prepare(model, optimizer)
    #+ if resume:
        #+ accelerator.load_state("checkpoint")
    train(model, optimizer, steps=steps)
    accelerator.save_state("checkpoint")
    accelerator.wait_for_everyone()
    return [each["step"] for each in optimizer.state.values()]


run(3)
assert run(2, resume=True) == [5] * 4, "the resumed run differs"
