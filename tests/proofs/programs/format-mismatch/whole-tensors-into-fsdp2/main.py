import torch
import torch.distributed as dist
#+ from torch.distributed.checkpoint.state_dict import StateDictOptions, set_model_state_dict
from torch.distributed.fsdp import fully_shard
from torch.testing import assert_close

from tiny import build_model, cpu_mesh, full_weights

dist.init_process_group("gloo")
if dist.get_rank() == 0:
    torch.save(build_model(seed=7).state_dict(), "pretrained.pt")
dist.barrier()

model = fully_shard(build_model(), mesh=cpu_mesh())
model.load_state_dict(torch.load("pretrained.pt"))  #-
#+ set_model_state_dict(model, torch.load("pretrained.pt"), options=StateDictOptions(full_state_dict=True))
assert_close(full_weights(model), build_model(seed=7).state_dict())
