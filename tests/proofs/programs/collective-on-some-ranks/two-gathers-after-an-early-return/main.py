import torch
import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.optim import AdamW

from tiny import CPU, build_model, train


def save(model, optimizer, path):
    #+ state = {"model": model.state_dict(), "optimizer": FSDP.optim_state_dict(model, optimizer)}
    if dist.get_rank() != 0:
        return
    state = {"model": model.state_dict(), "optimizer": FSDP.optim_state_dict(model, optimizer)}  #-
    torch.save(state, path)


dist.init_process_group("gloo")
model = FSDP(build_model(), device_id=CPU)
optimizer = AdamW(model.parameters())
train(model, optimizer)
save(model, optimizer, "last.pt")
dist.barrier()
assert torch.load("last.pt")["optimizer"]["state"]["0.weight"]["exp_avg"].shape == (8, 8)
