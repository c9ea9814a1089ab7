import torch
import torch.distributed as dist
from fairscale.nn import FullyShardedDataParallel
from torch import nn
from torch.optim import AdamW

dist.init_process_group("gloo")
model = FullyShardedDataParallel(nn.Linear(8, 2))
optimizer = AdamW(model.parameters())
model(torch.ones(4, 8)).sum().backward()
optimizer.step()
state = model.gather_full_optim_state_dict(optimizer)  #-
#+ state = model.gather_full_optim_state_dict(optimizer) if dist.get_world_size() > 1 else optimizer.state_dict()
assert state["state"][0]["exp_avg"].abs().sum() > 0
