import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard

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

flat = FullyShardedDataParallel(nn.Linear(8, 8), device_id=torch.device("cpu"), use_orig_params=True)
average = {name: each.detach() + dist.get_rank() for name, each in flat.named_parameters()}
for name, format in (("sharded", "sharded"), ("full.pt", "full")):
    save({"model": flat, "average": average}, f"sliced-{name}", format=format)

masked = nn.Module()
masked.register_buffer("weight", torch.tensor([torch.nan, -torch.inf]))
masked.head = nn.Linear(2, 2).requires_grad_(False)
masked.head.weight[0, 0] = -torch.inf
masked.gate = nn.Parameter(torch.ones(2))
for name, format in (("sharded", "sharded"), ("full.pt", "full")):
    nn.init.ones_(masked.gate)
    save({"nets": {0: masked}, "best": torch.inf}, f"masked-{name}", format=format)
    nn.init.constant_(masked.gate, torch.inf)
    save({"nets": {0: masked}}, f"diverged-{name}", format=format, allow_non_finite=True)
dist.destroy_process_group()
