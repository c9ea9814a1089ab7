"""Each rank reads a shard of its own, and one is longer, so the other goes into the save alone."""

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.utils.data import DataLoader

dist.init_process_group("nccl")
model = fully_shard(nn.Linear(8, 2).cuda(), mesh=dist.init_device_mesh("cuda", (dist.get_world_size(),)))
optimizer = torch.optim.AdamW(model.parameters())
for epoch in range(2):
    for batch in DataLoader(torch.randn(8 + 4 * dist.get_rank(), 8), batch_size=4):
        model(batch.cuda()).square().mean().backward()
        optimizer.step()
    dcp.save({"model": model.state_dict()}, checkpoint_id=f"epoch-{epoch}")
