import deepspeed
import torch
import torch.distributed as dist
from torch.optim import AdamW

from tiny import build_model

model = build_model()
engine, _, _, _ = deepspeed.initialize(model=model, optimizer=AdamW(model.parameters()), config="ds_config.json")
engine.save_16bit_model("final", "model.bin")  #!
dist.barrier()
assert torch.load("final/model.bin")["0.weight"].shape == (8, 8)
