import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard
from torch.testing import assert_close

from tiny import build_model, cpu_mesh
#+ from tiny import full_weights

dist.init_process_group("gloo")
model = fully_shard(build_model(), mesh=cpu_mesh())
checkpoint = {"model": model}  #-
#+ checkpoint = {"model": full_weights(model)}
if dist.get_rank() == 0:
    torch.save(checkpoint, "last.pt")
dist.barrier()

restored = build_model(seed=1)
restored.load_state_dict(torch.load("last.pt")["model"])
assert_close(restored.state_dict(), build_model().state_dict())
