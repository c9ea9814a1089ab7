import glob

import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.nn.parallel import DistributedDataParallel as DDP

from housekeeping import drop_checkpoint
from tiny import build_model

dist.init_process_group("gloo")
model = DDP(build_model())
for step in range(2):
    dcp.save({"model": model}, checkpoint_id=f"step{step}")
    if step > 0:  #-
    #+ if step > 0 and dist.get_rank() == 0:
        drop_checkpoint(step - 1)  #!
    dist.barrier()
assert glob.glob("step*") == ["step1"]
