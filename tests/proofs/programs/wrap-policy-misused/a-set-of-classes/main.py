import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
#+ from torch.distributed.fsdp.wrap import ModuleWrapPolicy

from tiny import CPU, build_model

dist.init_process_group("gloo")
model = FSDP(build_model(), auto_wrap_policy={nn.Linear}, device_id=CPU)  #-
#+ model = FSDP(build_model(), auto_wrap_policy=ModuleWrapPolicy({nn.Linear}), device_id=CPU)
assert len(FSDP.fsdp_modules(model)) == 3
