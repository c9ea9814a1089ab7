import torch
import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.testing import assert_close

from tiny import CPU, build_model


def resume(model, path, distributed):
    checkpoint = torch.load(path)
    if distributed:  #-
        model.module.load_state_dict(checkpoint)  #-
    else:  #-
        model.load_state_dict(checkpoint)  #-
    #+ model.load_state_dict(checkpoint)


dist.init_process_group("gloo")
if dist.get_rank() == 0:
    torch.save(build_model(seed=1).state_dict(), "model.pt")
dist.barrier()

distributed = dist.get_world_size() > 1
model = build_model()
if distributed:
    model = FSDP(model, device_id=CPU)
resume(model, "model.pt", distributed)
assert_close(model.state_dict(), build_model(seed=1).state_dict())
