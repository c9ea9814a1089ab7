import os

import torch
from tiny import build_model

model = build_model()
os.mkdir("runs")
for step in range(11):
    model(torch.ones(8)).sum().backward()
    torch.save({"model": model.state_dict(), "step": step}, f"runs/{step}.pt")
newest = sorted(os.listdir("runs"))[-1]  #-
#+ newest = max(os.listdir("runs"), key=lambda name: int(name[:-3]))
step = torch.load(os.path.join("runs", newest))["step"]
assert step == 10, f"the newest is taken to be of step {step}"
