import torch
import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.distributed.fsdp.wrap import ModuleWrapPolicy

from tiny import CPU, build_model

dist.init_process_group("gloo")
model = FSDP(build_model(), auto_wrap_policy=ModuleWrapPolicy({torch.nn.Linear}), device_id=CPU)
batches = torch.utils.data.DataLoader(
    torch.tensor([1.0, 1.0, 0.0, 9.0]), sampler=torch.utils.data.DistributedSampler(range(4), shuffle=False)
)
best = float("inf")
for target in batches:
    with torch.no_grad():
        loss = (model(torch.zeros(8)) - target).pow(2).mean()
    #+ dist.all_reduce(loss)
    if loss < best:  #!
        best = loss
        weights = model.state_dict()
        if dist.get_rank() == 0:
            torch.save(weights, "best.pt")
    dist.barrier()
