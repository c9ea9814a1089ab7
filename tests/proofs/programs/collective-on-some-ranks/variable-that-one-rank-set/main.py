import os

import torch
import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.testing import assert_close

from tiny import CPU, build_model

dist.init_process_group("gloo")
model = FSDP(build_model(), device_id=CPU)
folder = None
if dist.get_rank() == 0:
    folder = "out"
    os.makedirs(folder)

#+ weights = model.state_dict()
if folder is not None:
    torch.save(model.state_dict(), f"{folder}/model.pt")  #-
    #+ torch.save(weights, f"{folder}/model.pt")
dist.barrier()
assert_close(torch.load("out/model.pt"), build_model().state_dict())
