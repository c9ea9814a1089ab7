import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.optim import AdamW

from tiny import build_model, train

dist.init_process_group("gloo")
model = DDP(build_model())
optimizer = AdamW(model.parameters())
for epoch in range(2):
    train(model, optimizer)
    if dist.get_rank() == 0:
        torch.save(model.module.state_dict(), f"epoch{epoch}.pt")
        dist.barrier()  #-
    #+ dist.barrier()
