import torch
from accelerate import Accelerator

accelerator = Accelerator()
loader = accelerator.prepare(torch.utils.data.DataLoader(range(4)))
short = accelerator.skip_first_batches(loader, 2)  #!
seen = 0
for epoch in range(2):
    for batch in short:  #-
    #+ for batch in short if epoch == 0 else loader:
        seen += 1
assert seen == 6, f"{seen} batches"
