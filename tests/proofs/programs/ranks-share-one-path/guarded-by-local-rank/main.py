import os

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel as DDP

from tiny import build_model

dist.init_process_group("gloo")
model = DDP(build_model())
writes = int(os.environ["LOCAL_RANK"]) == 0  #-
#+ writes = int(os.environ["RANK"]) == 0
if writes:
    torch.save(model.module.state_dict(), "last.tmp")  #!
dist.barrier()
if writes:
    os.replace("last.tmp", "last.pt")  #!
