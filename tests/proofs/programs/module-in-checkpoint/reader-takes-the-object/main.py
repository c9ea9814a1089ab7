import torch
from torch import nn
from torch.testing import assert_close

model = nn.Linear(8, 2)
torch.save({"model": model}, "last.pt")  #-
#+ torch.save({"model": model.state_dict()}, "last.pt")

checkpoint = torch.load("last.pt")
restored = checkpoint["model"]  #-
#+ restored = nn.Linear(8, 2)
#+ restored.load_state_dict(checkpoint["model"])
assert_close(restored.weight, model.weight)
