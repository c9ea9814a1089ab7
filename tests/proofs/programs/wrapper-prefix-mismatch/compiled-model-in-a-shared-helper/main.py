import torch
from torch.testing import assert_close

from checkpoints import load_weights, save_weights
from tiny import build_model

model = torch.compile(build_model(), backend="eager")
save_weights(model, "model.pt")  #!

restored = build_model(seed=1)
load_weights(restored, "model.pt")
assert_close(restored.state_dict(), build_model().state_dict())
