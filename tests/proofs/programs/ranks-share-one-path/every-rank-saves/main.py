import torch
import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP

from tiny import CPU, build_model, straggle


def late_rank():
    straggle()
    return dist.get_rank()


dist.init_process_group("gloo")
model = FSDP(build_model(), device_id=CPU)
torch.save({"model": model.state_dict(), "writer": late_rank()}, "last.pt")  #-
#+ state = {"model": model.state_dict(), "writer": late_rank()}
#+ if dist.get_rank() == 0:
    #+ torch.save(state, "last.pt")
dist.barrier()
assert torch.load("last.pt")["writer"] == 0, "rank 1 overwrote the file"
