from accelerate import Accelerator
from peft import LoraConfig, get_peft_model

from tiny_llama import TOKENS, build_llama

accelerator = Accelerator()
model = get_peft_model(build_llama(), LoraConfig(r=2, target_modules=["q_proj"]))
model = accelerator.prepare(model)  #!
model(TOKENS, labels=TOKENS).loss.backward()
