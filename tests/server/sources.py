"""Small programs with one fault each."""

CLIP = "torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)"
FIXED_CLIP = "model.clip_grad_norm_(1.0)"
TRAIN = f"""\
import torch
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP

torch.distributed.init_process_group()
model = FSDP(torch.nn.Linear(8, 8))
model(torch.ones(8)).sum().backward()
{CLIP}
"""

# The same fault, with the wrap in another file.
WRAPS = """\
import torch
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.nn.parallel import DistributedDataParallel as DDP


def build():
    return FSDP(torch.nn.Linear(8, 8))
"""
REPLICATES = WRAPS.replace("return FSDP", "return DDP")
IMPORTS = TRAIN.replace("model = FSDP(torch.nn.Linear(8, 8))", "from models import build\nmodel = build()")

PICKLES_MODULE = """\
import torch

model = torch.nn.Linear(8, 8)
torch.save({"model": model}, "last.pt")
"""

SAVES_ON_MAIN = """\
import torch
from accelerate import Accelerator

accelerator = Accelerator()
model = accelerator.prepare(torch.nn.Linear(8, 8))
if accelerator.is_main_process:
    accelerator.save_state("last")
"""
LAUNCHER = "compute_environment: LOCAL_MACHINE\ndistributed_type: MULTI_GPU\nnum_processes: 2\n"
FSDP_LAUNCHER = LAUNCHER.replace("MULTI_GPU", "FSDP") + "fsdp_config:\n  fsdp_version: 1\n"
