import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.testing import assert_close

from tiny import CPU, build_model

dist.init_process_group("gloo")
model = FSDP(build_model(), device_id=CPU)
model(torch.ones(4, 8)).sum().backward()
norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0)  #-
#+ norm = model.clip_grad_norm_(1.0)

whole = build_model()
whole(torch.ones(4, 8)).sum().backward()
assert_close(norm, nn.utils.clip_grad_norm_(whole.parameters(), 1.0), msg="the norm is that of one shard")
