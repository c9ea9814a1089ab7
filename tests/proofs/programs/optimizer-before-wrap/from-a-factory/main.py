import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard
from torch.optim.lr_scheduler import StepLR

from factory import make_optimizer
from tiny import build_model, cpu_mesh, full_weights, train

dist.init_process_group("gloo")
mesh = cpu_mesh()
model = build_model()
optimizer = make_optimizer(model, lr=0.01)  #-
scheduler = StepLR(optimizer, step_size=2)  #-
for layer in (model[0], model[2]):
    fully_shard(layer, mesh=mesh)
fully_shard(model, mesh=mesh)
#+ optimizer = make_optimizer(model, lr=0.01)
#+ scheduler = StepLR(optimizer, step_size=2)
train(model, optimizer, scheduler)
assert not torch.equal(full_weights(model)["0.weight"], build_model()[0].weight), "the weights did not change"
