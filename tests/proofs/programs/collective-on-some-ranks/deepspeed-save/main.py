import deepspeed
import torch
import torch.distributed as dist
from torch.optim import AdamW

from tiny import build_model

model = build_model()
config = {"train_micro_batch_size_per_gpu": 4, "zero_optimization": {"stage": 2}}
engine, _, _, _ = deepspeed.initialize(model=model, optimizer=AdamW(model.parameters()), config=config)
for step in range(2):
    engine.backward(engine(torch.ones(4, 8)).pow(2).mean())
    engine.step()
    if dist.get_rank() == 0:  #-
        engine.save_checkpoint("checkpoints", client_state={"step": step})  #-
    #+ engine.save_checkpoint("checkpoints", client_state={"step": step})
assert engine.load_checkpoint("checkpoints")[1]["step"] == 1
