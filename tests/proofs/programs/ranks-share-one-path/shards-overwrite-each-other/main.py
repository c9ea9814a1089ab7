import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard
from torch.testing import assert_close

from tiny import build_model, cpu_mesh, full_weights, straggle

dist.init_process_group("gloo")
mesh = cpu_mesh()
model = fully_shard(build_model(), mesh=mesh)
path = "model.pt"  #-
#+ path = f"model-rank{dist.get_rank()}.pt"
straggle()
torch.save(model.state_dict(), path)  #!
dist.barrier()

restored = fully_shard(build_model(seed=1), mesh=mesh)
restored.load_state_dict(torch.load(path))
assert_close(full_weights(restored), full_weights(model), msg="the weights differ")
