from accelerate import Accelerator
from torch.testing import assert_close
from transformers import LlamaForCausalLM

from tiny_llama import build_llama

accelerator = Accelerator()
model = accelerator.prepare(build_llama())
#+ state_dict = accelerator.get_state_dict(model)
if accelerator.is_main_process:
    accelerator.unwrap_model(model).save_pretrained("final")  #-
    #+ accelerator.unwrap_model(model).save_pretrained("final", state_dict=state_dict)
accelerator.wait_for_everyone()
assert_close(LlamaForCausalLM.from_pretrained("final").state_dict(), build_llama().state_dict())
