import torch
from accelerate import Accelerator
from torch.optim import AdamW

from tiny import build_model


def export(models, weights, folder):
    for each in models:
        accelerator.save(accelerator.get_state_dict(each), f"{folder}/export.pt")
        weights.pop()  #-
        #+ if weights:
            #+ weights.pop()


accelerator = Accelerator()
model = build_model()
model, optimizer = accelerator.prepare(model, AdamW(model.parameters()))
accelerator.register_save_state_pre_hook(export)
accelerator.save_state("checkpoint")
accelerator.wait_for_everyone()
assert torch.load("checkpoint/export.pt")["0.weight"].shape == (8, 8)
