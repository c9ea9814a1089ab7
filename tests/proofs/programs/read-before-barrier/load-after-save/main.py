import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.testing import assert_close

from tiny import build_model

dist.init_process_group("gloo")
model = DDP(build_model())
if dist.get_rank() == 0:
    torch.save(model.module.state_dict(), "last.pt")
#+ dist.barrier()
checkpoint = torch.load("last.pt")  #!
assert_close(checkpoint, model.module.state_dict())
