"""The epoch to resume at is a count of batches divided by a count of updates."""

import sys

import torch
from accelerate import Accelerator
from torch import nn
from torch.utils.data import DataLoader

accelerator = Accelerator(gradient_accumulation_steps=2)
torch.manual_seed(0)
model = nn.Linear(8, 2)
optimizer = torch.optim.AdamW(model.parameters(), lr=0.05)
model, optimizer, loader = accelerator.prepare(model, optimizer, DataLoader(torch.randn(16, 8), batch_size=4))
step = 0
if sys.argv[1:]:
    accelerator.load_state(sys.argv[1])
    step = int(sys.argv[1].rpartition("-")[2])
for epoch in range(step * 2 // (len(loader) // 2), 4):
    for batch in loader:
        with accelerator.accumulate(model):
            accelerator.backward(model(batch).square().mean())
            optimizer.step()
            optimizer.zero_grad()
        step += accelerator.sync_gradients
    accelerator.save_state(f"state-{step}")
