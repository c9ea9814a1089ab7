import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.testing import assert_close

from tiny import build_model

dist.init_process_group("gloo")
model = DDP(build_model())
if dist.get_rank() == 0:
    torch.save(model.state_dict(), "model.pt")  #-
    #+ torch.save(model.module.state_dict(), "model.pt")
dist.barrier()

restored = build_model(seed=1)
restored.load_state_dict(torch.load("model.pt"), strict=False)  #!
assert_close(restored.state_dict(), model.module.state_dict(), msg="nothing was loaded")
