import lightning as L
import torch
from torch import nn
from torch.optim import SGD
from torch.testing import assert_close

fabric = L.Fabric(devices=2, strategy="ddp")
fabric.launch()
model = nn.Linear(8, 2)
optimizer = SGD(model.parameters(), lr=0.1)
fabric.setup(model, optimizer)  #-
#+ model, optimizer = fabric.setup(model, optimizer)
fabric.backward(model(torch.full((4, 8), 1.0 + fabric.global_rank)).sum())
optimizer.step()
weights = fabric.all_gather(model.weight.detach())
assert_close(weights[0], weights[1], msg="the ranks have drifted apart")
