import torch
import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.testing import assert_close

from tiny import CPU, build_model

dist.init_process_group("gloo")
if dist.get_rank() == 0:
    torch.save(build_model(seed=7).state_dict(), "pretrained.pt")
dist.barrier()

model = build_model()
if dist.get_rank() == 0:  #-
    model.load_state_dict(torch.load("pretrained.pt"))  #-
#+ model.load_state_dict(torch.load("pretrained.pt"))
model = FSDP(model, device_id=CPU)
assert_close(model.state_dict(), build_model(seed=7).state_dict(), msg="the weights differ")
