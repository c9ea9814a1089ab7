import os

import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.nn.parallel import DistributedDataParallel as DDP

from tiny import build_model

dist.init_process_group("gloo")
dcp.save({"model": DDP(build_model())}, checkpoint_id="step1")
os.symlink("step1", "latest")  #-
#+ if dist.get_rank() == 0:
    #+ os.symlink("step1", "latest")
dist.barrier()
assert os.path.exists("latest/.metadata")
