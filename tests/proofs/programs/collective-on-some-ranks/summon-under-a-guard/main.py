import torch
import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.testing import assert_close

from tiny import CPU, build_model

dist.init_process_group("gloo")
model = FSDP(build_model(), device_id=CPU)
if dist.get_rank() == 0:  #-
    with FSDP.summon_full_params(model):  #-
#+ with FSDP.summon_full_params(model):
    #+ if dist.get_rank() == 0:
        torch.save(model.module[0].weight.detach().clone(), "weight.pt")
dist.barrier()
assert_close(torch.load("weight.pt"), build_model()[0].weight)
