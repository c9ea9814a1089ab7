import torch
import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.optim import SGD
from torch.testing import assert_close

from tiny import CPU, build_model

dist.init_process_group("gloo")
net = build_model()
#+ net[0].requires_grad_(False)
model = FSDP(net, ignored_modules=[net[0]], use_orig_params=True, device_id=CPU)  #!
optimizer = SGD(model.parameters(), lr=0.1)
model(torch.full((4, 8), 1.0 + dist.get_rank())).sum().backward()
optimizer.step()

first = net[0].weight.detach().clone()
dist.broadcast(first, src=0)
assert_close(net[0].weight, first, msg="the ranks have drifted apart")
