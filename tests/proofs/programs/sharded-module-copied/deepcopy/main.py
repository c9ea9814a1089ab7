import copy

import torch.distributed as dist
from torch.distributed.fsdp import fully_shard
from torch.testing import assert_close

from tiny import build_model, cpu_mesh, full_weights

dist.init_process_group("gloo")
mesh = cpu_mesh()
model = build_model()
#+ average = fully_shard(copy.deepcopy(model), mesh=mesh)
fully_shard(model, mesh=mesh)
average = copy.deepcopy(model)  #-
assert_close(full_weights(average), full_weights(model))
