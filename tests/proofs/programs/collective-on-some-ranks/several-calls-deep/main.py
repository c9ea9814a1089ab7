import torch
import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.testing import assert_close

from checkpoints import snapshot
from tiny import CPU, build_model

dist.init_process_group("gloo")
model = FSDP(build_model(), device_id=CPU)
#+ state = snapshot(model, step=1)
if dist.get_rank() == 0:  #!
    state = snapshot(model, step=1)  #-
    torch.save(state, "last.pt")
dist.barrier()
assert_close(torch.load("last.pt")["model"], build_model().state_dict())
