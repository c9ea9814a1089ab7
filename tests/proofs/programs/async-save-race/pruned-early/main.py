import glob
import shutil

import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_model_state_dict
from torch.nn.parallel import DistributedDataParallel as DDP

from tiny import build_model

dist.init_process_group("gloo")
group = dist.new_group(backend="gloo")
state = {"model": get_model_state_dict(DDP(build_model()))}
for step in range(2):
    future = dcp.async_save(state, checkpoint_id=f"out/step{step}", process_group=group)
    #+ future.result()
    if step > 0 and dist.get_rank() == 0:
        shutil.rmtree(f"out/step{step - 1}")  #!
        assert glob.glob("out/*/.metadata"), "for a while there was no checkpoint"
    future.result()
