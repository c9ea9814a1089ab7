import torch
import torch.distributed as dist
from torch.distributed.fsdp import FullStateDictConfig, FullyShardedDataParallel as FSDP, StateDictType
from torch.testing import assert_close

from tiny import CPU, build_model

dist.init_process_group("gloo")
model = FSDP(build_model(), device_id=CPU)
if dist.get_rank() == 0:  #-
    with FSDP.state_dict_type(model, StateDictType.FULL_STATE_DICT, FullStateDictConfig(rank0_only=True)):  #-
        torch.save(model.state_dict(), "model.pt")  #-
#+ with FSDP.state_dict_type(model, StateDictType.FULL_STATE_DICT, FullStateDictConfig(rank0_only=True)):
    #+ weights = model.state_dict()
#+ if dist.get_rank() == 0:
    #+ torch.save(weights, "model.pt")
dist.barrier()
assert_close(torch.load("model.pt"), build_model().state_dict())
