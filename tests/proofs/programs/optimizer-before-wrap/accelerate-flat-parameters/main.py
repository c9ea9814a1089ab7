import torch
from accelerate import Accelerator
from torch.optim import SGD

from tiny import build_model

accelerator = Accelerator()
model = build_model()
optimizer = SGD(model.parameters(), lr=0.1)  #-
model, optimizer = accelerator.prepare(model, optimizer)  #-
#+ model = accelerator.prepare(model)
#+ optimizer = accelerator.prepare(SGD(model.parameters(), lr=0.1))
before = model(torch.ones(8)).sum()
accelerator.backward(before)
optimizer.step()
assert model(torch.ones(8)).sum() < before, "the weights did not change"
