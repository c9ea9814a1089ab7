import torch
from torch.optim import SGD
from torch.optim.lr_scheduler import StepLR

from tiny import build_model, train

model = build_model()
optimizer = SGD(model.parameters(), lr=0.1)
scheduler = StepLR(optimizer, step_size=2)
state = {"scheduler": scheduler}  #-
for epoch in range(2):
    train(model, optimizer, scheduler)
    #+ state = {"scheduler": scheduler.state_dict()}
    torch.save(state, "last.pt")
assert torch.load("last.pt")["scheduler"]["last_epoch"] == 6
