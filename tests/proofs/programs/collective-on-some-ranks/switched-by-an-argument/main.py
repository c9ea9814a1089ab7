import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.optim import AdamW

from tiny import build_model, train


def save(state, path, wait=True):
    torch.save(state, path)
    if wait:
        dist.barrier()


dist.init_process_group("gloo")
model = DDP(build_model())
optimizer = AdamW(model.parameters())
if dist.get_rank() == 0:  #!
    save(model.module.state_dict(), "first.pt")  #-
    #+ save(model.module.state_dict(), "first.pt", wait=False)
train(model, optimizer)
