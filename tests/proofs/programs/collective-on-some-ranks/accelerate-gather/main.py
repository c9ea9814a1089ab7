import torch
from accelerate import Accelerator
from torch.testing import assert_close

from tiny import build_model

accelerator = Accelerator()
model = accelerator.prepare(build_model())
#+ state_dict = accelerator.get_state_dict(model)
if accelerator.is_main_process:
    torch.save(accelerator.get_state_dict(model), "model.pt")  #-
    #+ torch.save(state_dict, "model.pt")
accelerator.wait_for_everyone()
assert_close(torch.load("model.pt"), build_model().state_dict())
