import os

import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_model_state_dict
from torch.nn.parallel import DistributedDataParallel as DDP

from tiny import build_model

dist.init_process_group("gloo")
group = dist.new_group(backend="gloo")
state = {"model": get_model_state_dict(DDP(build_model()))}
future = dcp.async_save(state, checkpoint_id="step1", process_group=group)
#+ future.result()
if dist.get_rank() == 0:
    os.symlink("step1", "latest")  #!
    usable = os.path.exists("latest/.metadata")
future.result()
assert dist.get_rank() != 0 or usable, "latest is incomplete"
