from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.nn.parallel import DistributedDataParallel as DDP

from tiny import CPU


def distribute(model, args):
    if args.replicate:
        return DDP(model)
    return FSDP(model, device_id=CPU)
