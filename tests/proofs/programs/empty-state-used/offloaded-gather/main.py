import torch.distributed as dist
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
from torch.distributed.fsdp import fully_shard
from torch.testing import assert_close

from tiny import build_model, cpu_mesh

dist.init_process_group("gloo")
model = fully_shard(build_model(), mesh=cpu_mesh())
state = get_model_state_dict(model, options=StateDictOptions(full_state_dict=True, cpu_offload=True))  #-
#+ state = get_model_state_dict(model, options=StateDictOptions(full_state_dict=True))
evaluated = build_model(seed=1)
evaluated.load_state_dict(state)  #!
assert_close(evaluated.state_dict(), build_model().state_dict())
