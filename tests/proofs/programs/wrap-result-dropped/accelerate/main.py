from accelerate import Accelerator
from torch.optim import AdamW

from tiny_llama import TOKENS, build_llama

accelerator = Accelerator()
model = build_llama()
optimizer = AdamW(model.parameters())
accelerator.prepare(model, optimizer)  #-
#+ model, optimizer = accelerator.prepare(model, optimizer)
accelerator.backward(model(TOKENS, labels=TOKENS).loss)
optimizer.step()
