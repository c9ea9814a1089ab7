import os

import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_model_state_dict
from torch.nn.parallel import DistributedDataParallel as DDP

from tiny import build_model

dist.init_process_group("gloo")
group = dist.new_group(backend="gloo")
state = {"model": get_model_state_dict(DDP(build_model()))}
dcp.async_save(state, checkpoint_id="ckpt", process_group=group)  #-
#+ dcp.async_save(state, checkpoint_id="ckpt", process_group=group).result()
assert os.path.exists("ckpt/.metadata"), "the checkpoint is incomplete"
