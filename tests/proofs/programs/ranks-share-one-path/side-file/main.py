import json
from pathlib import Path

import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.nn.parallel import DistributedDataParallel as DDP

from tiny import build_model, straggle

dist.init_process_group("gloo")
dcp.save({"model": DDP(build_model())}, checkpoint_id="ckpt")
straggle()
with open("ckpt/progress.json", "w") as file:  #-
    json.dump({"writer": dist.get_rank()}, file)  #-
#+ if dist.get_rank() == 0:
    #+ with open("ckpt/progress.json", "w") as file:
        #+ json.dump({"writer": dist.get_rank()}, file)
dist.barrier()
assert json.loads(Path("ckpt/progress.json").read_text())["writer"] == 0, "rank 1 overwrote the file"
