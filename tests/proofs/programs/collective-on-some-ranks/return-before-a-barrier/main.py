import os

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.optim import AdamW

from tiny import build_model, train


def save(model, path):
    if dist.get_rank() == 0:
        if os.path.exists(path):  #-
            return  #-
        torch.save(model.module.state_dict(), path)  #-
        #+ if not os.path.exists(path):
            #+ torch.save(model.module.state_dict(), path)
    dist.barrier()  #!


dist.init_process_group("gloo")
model = DDP(build_model())
optimizer = AdamW(model.parameters())
for epoch in range(3):
    train(model, optimizer)
    save(model, "first.pt")
