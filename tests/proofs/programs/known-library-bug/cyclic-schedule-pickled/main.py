import torch
from torch import nn
from torch.optim import SGD
from torch.optim.lr_scheduler import CyclicLR

optimizer = SGD(nn.Linear(8, 2).parameters(), lr=0.1, momentum=0.9)
scheduler = CyclicLR(optimizer, base_lr=0.01, max_lr=0.1)
torch.save({"scheduler": scheduler}, "last.pt")  #-
#+ torch.save({"scheduler": scheduler.state_dict()}, "last.pt")
assert torch.load("last.pt")["scheduler"]["max_lrs"] == [0.1]
