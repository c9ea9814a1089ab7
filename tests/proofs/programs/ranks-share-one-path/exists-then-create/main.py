import os

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel as DDP

from tiny import build_model

dist.init_process_group("gloo")
model = DDP(build_model())
if not os.path.exists("out"):  #-
    os.makedirs("out")  #-
#+ os.makedirs("out", exist_ok=True)
if dist.get_rank() == 0:
    torch.save(model.module.state_dict(), "out/model.pt")
