import torch
from accelerate import Accelerator
from torch.optim import AdamW

from tiny import build_model, full_weights, train

accelerator = Accelerator()
model = build_model()
model = accelerator.prepare(model)  #-
optimizer = AdamW(model.parameters())
optimizer = accelerator.prepare(optimizer)  #-
#+ model, optimizer = accelerator.prepare(model, optimizer)
train(model, optimizer)
assert not torch.equal(full_weights(model)["0.weight"], build_model()[0].weight)
