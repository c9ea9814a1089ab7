import torch
from torch.testing import assert_close

from tiny import build_model

model = build_model()
checkpoint = {"model": model, "epoch": 3}  #-
#+ checkpoint = {"model": model.state_dict(), "epoch": 3}
torch.save(checkpoint, "last.pt")

restored = build_model(seed=1)
restored.load_state_dict(torch.load("last.pt")["model"])
assert_close(restored.state_dict(), model.state_dict())
