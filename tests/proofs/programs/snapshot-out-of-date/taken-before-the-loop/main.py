import torch
import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.optim import AdamW
from torch.testing import assert_close

from tiny import CPU, build_model, train

dist.init_process_group("gloo")
model = FSDP(build_model(), device_id=CPU)
optimizer = AdamW(model.parameters(), lr=0.01)
checkpoint = {"model": model.state_dict()}  #-
for epoch in range(2):
    train(model, optimizer)
    #+ checkpoint = {"model": model.state_dict()}
    if dist.get_rank() == 0:
        torch.save(checkpoint, "last.pt")
dist.barrier()
assert_close(torch.load("last.pt")["model"], model.state_dict(), msg="the checkpoint is stale")
