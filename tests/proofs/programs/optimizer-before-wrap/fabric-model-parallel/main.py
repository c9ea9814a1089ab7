import lightning as L
import torch
from lightning.fabric.strategies import ModelParallelStrategy
from torch.distributed.fsdp import fully_shard
from torch.optim import SGD

from tiny import build_model


def parallelize(model, mesh):
    return fully_shard(model, mesh=mesh["data_parallel"])


fabric = L.Fabric(devices=2, strategy=ModelParallelStrategy(parallelize, data_parallel_size=2, tensor_parallel_size=1))
fabric.launch()
model = build_model()
optimizer = SGD(model.parameters(), lr=0.1)  #-
model, optimizer = fabric.setup(model, optimizer)  #-
#+ model = fabric.setup(model)
#+ optimizer = fabric.setup_optimizers(SGD(model.parameters(), lr=0.1))
before = model(torch.ones(8)).sum()
fabric.backward(before)
optimizer.step()
assert model(torch.ones(8)).sum() < before, "the weights did not change"
