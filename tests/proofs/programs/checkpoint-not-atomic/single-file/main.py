import os
import resource

import torch
from tiny import build_model, train

LIMITS = resource.getrlimit(resource.RLIMIT_FSIZE)


def run(steps, cut_at=None):
    model = build_model()
    optimizer = torch.optim.AdamW(model.parameters())
    first = 0
    if os.path.exists("last.pt"):
        checkpoint = torch.load("last.pt")
        model.load_state_dict(checkpoint["model"])
        optimizer.load_state_dict(checkpoint["optimizer"])
        first = checkpoint["step"]
    for step in range(first, steps):
        train(model, optimizer)
        if step == cut_at:
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, LIMITS[1]))
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step + 1}
        torch.save(state, "last.pt")  #-
        #+ torch.save(state, "last.tmp")
        #+ os.replace("last.tmp", "last.pt")
    return first


try:
    run(4, cut_at=2)
except (RuntimeError, OSError):
    resource.setrlimit(resource.RLIMIT_FSIZE, LIMITS)
assert run(4) == 2
