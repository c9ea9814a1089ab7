"""Small programs with one fault each."""

# An error with a safe fix.
CLIP = """\
import torch
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP

model = FSDP(torch.nn.Linear(8, 8))
model(torch.randn(4, 8)).sum().backward()
torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
"""
CLIP_FIXED = CLIP.replace("torch.nn.utils.clip_grad_norm_(model.parameters(), ", "model.clip_grad_norm_(")

# A warning with an unsafe fix.
RAW_MODULE = """\
import torch

model = torch.nn.Linear(4, 2)
torch.save({"model": model, "epoch": 3}, "last.pt")
"""

# An error under FSDP, and right under DDP.
SAVE_ON_MAIN = """\
import torch
from accelerate import Accelerator

accelerator = Accelerator()
model = accelerator.prepare(torch.nn.Linear(4, 2))
if accelerator.is_main_process:
    accelerator.save_state("checkpoint")
"""

# Fails before Lightning 2.1.
FABRIC_SCHEDULER = """\
import lightning as L
import torch

fabric = L.Fabric()
model = torch.nn.Linear(4, 2)
model, optimizer = fabric.setup(model, torch.optim.Adam(model.parameters()))
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=10)
fabric.save("last.ckpt", {"model": model, "optimizer": optimizer, "scheduler": scheduler})
"""

# Its fix can be built, but leaves the caller with the original, so the finding stays.
DROPPED_IN_A_HELPER = """\
import torch
from accelerate import Accelerator, FullyShardedDataParallelPlugin


def set_up(model):
    accelerator.prepare(model)


accelerator = Accelerator(fsdp_plugin=FullyShardedDataParallelPlugin(fsdp_version=1))
model = torch.nn.Linear(8, 8)
set_up(model)
optimizer = torch.optim.AdamW(model.parameters())
model(torch.randn(4, 8)).sum().backward()
optimizer.step()
"""
