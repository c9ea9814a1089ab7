import os

import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.optim import AdamW

from tiny import build_model, train


def save(model, folder):
    if dist.get_rank() != 0:  #-
        return  #-
    os.makedirs(folder, exist_ok=True)  #-
    #+ if dist.get_rank() == 0:
        #+ os.makedirs(folder, exist_ok=True)
    dcp.save({"model": model}, checkpoint_id=folder)  #!


dist.init_process_group("gloo")
model = DDP(build_model())
save(model, "ckpt")
train(model, AdamW(model.parameters()))
assert os.path.exists("ckpt/.metadata")
