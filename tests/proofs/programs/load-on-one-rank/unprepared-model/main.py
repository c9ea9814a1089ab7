from accelerate import Accelerator
from torch.optim import AdamW
from torch.testing import assert_close
from transformers import LlamaForCausalLM

from tiny_llama import TOKENS, build_llama

accelerator = Accelerator()
if accelerator.is_main_process:
    build_llama().save_pretrained("base")
accelerator.wait_for_everyone()

teacher = LlamaForCausalLM.from_pretrained("base").eval()  #!
student = LlamaForCausalLM.from_pretrained("base")
student, optimizer = accelerator.prepare(student, AdamW(student.parameters()))
assert_close(teacher(TOKENS).logits, student(TOKENS).logits, msg="the teacher has no weights on this rank")
