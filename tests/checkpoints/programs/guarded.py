import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

from fsdplint.runtime import save

dist.init_process_group("gloo")
model = nn.Linear(8, 8)
nn.init.constant_(model.weight, 1234.5)
fully_shard(model, mesh=init_device_mesh("cpu", (2,)))
optimizer = torch.optim.AdamW([{"params": [model.bias]}])
model(torch.ones(2, 8)).sum().backward()
optimizer.step()
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
state = {"model": model, "optimizer": optimizer, "scheduler": scheduler, "position": dist.get_rank()}
save(state, "sharded")
save(state, "full.pt", format="full")
dist.destroy_process_group()
