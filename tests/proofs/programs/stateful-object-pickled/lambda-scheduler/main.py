import torch
from torch.optim import SGD
from torch.optim.lr_scheduler import LambdaLR

from tiny import build_model, train

model = build_model()
optimizer = SGD(model.parameters(), lr=0.1)
scheduler = LambdaLR(optimizer, lambda step: 1 / (1 + step))
train(model, optimizer, scheduler)
torch.save({"scheduler": scheduler}, "last.pt")  #-
#+ torch.save({"scheduler": scheduler.state_dict()}, "last.pt")
assert torch.load("last.pt")["scheduler"]["last_epoch"] == 3
