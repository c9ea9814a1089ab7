import time

import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.fsdp import fully_shard
from torch.testing import assert_close

from tiny import build_model, cpu_mesh, full_weights

dist.init_process_group("gloo")
mesh = cpu_mesh()
model = fully_shard(build_model(), mesh=mesh)
path = f"ckpt-{time.time()}"  #-
#+ path = "ckpt-step3"
dcp.save({"model": model}, checkpoint_id=path)

restored = fully_shard(build_model(seed=1), mesh=mesh)
dcp.load({"model": restored}, checkpoint_id=path)
assert_close(full_weights(restored), full_weights(model))
