import torch
import torch.distributed as dist
#+ from torch.distributed.checkpoint.state_dict import StateDictOptions, set_model_state_dict
from torch.distributed.fsdp import fully_shard
from torch.testing import assert_close

from tiny import build_model, cpu_mesh, full_weights

dist.init_process_group("gloo")
mesh = cpu_mesh()
model = fully_shard(build_model(), mesh=mesh)
if dist.get_rank() == 0:  #-
    torch.save(model.state_dict(), "model.pt")  #-
#+ weights = full_weights(model)
#+ if dist.get_rank() == 0:
    #+ torch.save(weights, "model.pt")
dist.barrier()

restored = fully_shard(build_model(seed=1), mesh=mesh)
restored.load_state_dict(torch.load("model.pt"))  #-
#+ set_model_state_dict(restored, torch.load("model.pt"), options=StateDictOptions(full_state_dict=True))
assert_close(full_weights(restored), full_weights(model), msg="the weights differ")
