import torch
from accelerate import Accelerator
from torch.testing import assert_close

from tiny import build_model

accelerator = Accelerator()
model = accelerator.prepare(build_model())
accelerator.save(accelerator.unwrap_model(model).state_dict(), "model.pt")  #-
#+ accelerator.save(accelerator.get_state_dict(model), "model.pt")
accelerator.wait_for_everyone()

restored = build_model(seed=1)
restored.load_state_dict(torch.load("model.pt"))
assert_close(restored.state_dict(), build_model().state_dict())
