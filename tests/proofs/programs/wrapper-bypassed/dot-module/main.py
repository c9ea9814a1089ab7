import torch
import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.testing import assert_close

from tiny import CPU, build_model

dist.init_process_group("gloo")
model = FSDP(build_model(), device_id=CPU, use_orig_params=True)
#+ state_dict = model.state_dict()
if dist.get_rank() == 0:
    torch.save(model.module.state_dict(), "model.pt")  #-
    #+ torch.save(state_dict, "model.pt")
dist.barrier()

restored = build_model(seed=1)
restored.load_state_dict(torch.load("model.pt"))
assert_close(restored.state_dict(), build_model().state_dict())
