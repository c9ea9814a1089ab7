import torch
import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.testing import assert_close

from tiny import CPU, build_model

dist.init_process_group("gloo")
model = FSDP(build_model(), device_id=CPU)
#+ weights = model.state_dict()
if dist.get_rank() == 0:
    torch.save({"model": model, "epoch": 1}, "last.pt")  #-
    #+ torch.save({"model": weights, "epoch": 1}, "last.pt")
dist.barrier()

restored = build_model(seed=1)
restored.load_state_dict(torch.load("last.pt")["model"])
assert_close(restored.state_dict(), build_model().state_dict())
