import functools

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.distributed.fsdp.wrap import size_based_auto_wrap_policy

from tiny import CPU

dist.init_process_group("gloo")
net = nn.Sequential(nn.Embedding(16, 8), nn.Linear(8, 8))
net[0].requires_grad_(False)
policy = functools.partial(size_based_auto_wrap_policy, min_num_params=50, exclude_wrap_modules={nn.Embedding})
model = FSDP(
    net,
    auto_wrap_policy=policy,
    #+ ignored_states=[net[0]],
    use_orig_params=True,
    device_id=CPU,
)
if dist.get_rank() == 0:
    torch.save(net[0].weight.detach().clone(), "table.pt")  #!
dist.barrier()
assert torch.load("table.pt").shape == (16, 8), "the table is a slice"
