import torch
from accelerate import Accelerator
from torch.testing import assert_close

from tiny import build_model

accelerator = Accelerator()
model = accelerator.prepare(build_model())
if accelerator.is_main_process:  #-
    accelerator.save_state("checkpoint")  #-
#+ accelerator.save_state("checkpoint")
accelerator.wait_for_everyone()
assert_close(torch.load("checkpoint/pytorch_model_fsdp.bin"), build_model().state_dict())
