import os
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.distributed.fsdp.wrap import ModuleWrapPolicy

from tinylm.model import Block


def start():
    if torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"]):
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        dist.init_process_group("nccl", timeout=timedelta(seconds=30))
        return torch.device("cuda", torch.cuda.current_device())
    dist.init_process_group("gloo", timeout=timedelta(seconds=30))
    return torch.device("cpu")


def shard(model, device):
    policy = ModuleWrapPolicy({Block})
    return FSDP(model, auto_wrap_policy=policy, device_id=device)


def is_main():
    return dist.get_rank() == 0
