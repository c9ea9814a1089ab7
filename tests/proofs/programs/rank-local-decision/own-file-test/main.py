import os

import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.optim import AdamW

from tiny import build_model, straggle, train

dist.init_process_group("gloo")
model = DDP(build_model())
straggle()
if not os.path.exists("out"):  #-
    if dist.get_rank() == 0:  #-
        os.makedirs("out")  #-
    dist.barrier()  #-
#+ if dist.get_rank() == 0:
    #+ os.makedirs("out", exist_ok=True)
#+ dist.barrier()
train(model, AdamW(model.parameters()))
