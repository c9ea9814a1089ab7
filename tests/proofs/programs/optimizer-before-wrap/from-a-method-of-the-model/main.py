import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.optim import AdamW

from tiny import build_model, cpu_mesh, full_weights, train


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = build_model()

    def forward(self, batch):
        return self.layers(batch)

    def configure_optimizer(self, lr):
        return AdamW(self.parameters(), lr=lr)  #!


dist.init_process_group("gloo")
model = Net()
optimizer = model.configure_optimizer(0.01)  #-
fully_shard(model, mesh=cpu_mesh())
#+ optimizer = model.configure_optimizer(0.01)
train(model, optimizer)
assert not torch.equal(full_weights(model)["layers.0.weight"], build_model()[0].weight), "the weights did not change"
