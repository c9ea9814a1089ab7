from accelerate import Accelerator
from torch import nn
from torch.optim import AdamW

from tiny import build_model, train

accelerator = Accelerator()
teacher = build_model().requires_grad_(False)
student = nn.Linear(8, 8)
optimizer = AdamW(student.parameters())
teacher = accelerator.prepare(teacher)  #-
student, optimizer = accelerator.prepare(student, optimizer)  #!
#+ teacher = accelerator.prepare(teacher)
train(student, optimizer)
accelerator.save_state("checkpoint")  #!
