#+ import functools

import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.distributed.fsdp.wrap import size_based_auto_wrap_policy

from tiny import CPU, build_model

dist.init_process_group("gloo")
policy = size_based_auto_wrap_policy(min_num_params=50)  #-
#+ policy = functools.partial(size_based_auto_wrap_policy, min_num_params=50)
model = FSDP(build_model(), auto_wrap_policy=policy, device_id=CPU)
assert len(FSDP.fsdp_modules(model)) == 3
