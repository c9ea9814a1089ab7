from accelerate import Accelerator
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP

from tiny_llama import build_llama

model = Accelerator().prepare(build_llama())
assert len(FSDP.fsdp_modules(model)) == 3, "the model is a single unit"
