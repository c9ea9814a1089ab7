import torch
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP

from tinylm.parallel import is_main


def export(model, path):
    weights = model.state_dict()
    torch.save(weights, path)


def save(path, model, optimizer, scheduler, step):
    state = {
        "model": model.state_dict(),
        "optimizer": FSDP.optim_state_dict(model, optimizer),
        "scheduler": scheduler,
        "step": step,
    }
    if is_main():
        torch.save(state, path)


def resume(path, model, optimizer, scheduler):
    state = torch.load(path, map_location="cpu")
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(FSDP.optim_state_dict_to_load(model, optimizer, state["optimizer"]))
    scheduler.load_state_dict(state["scheduler"])
    return state["step"]
