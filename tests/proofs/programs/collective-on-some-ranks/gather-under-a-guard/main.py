import glob

import torch
import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.optim import AdamW
from torch.testing import assert_close

from tiny import CPU, build_model, train

dist.init_process_group("gloo")
model = FSDP(build_model(), device_id=CPU)
optimizer = AdamW(model.parameters())
for step in range(4):
    train(model, optimizer, steps=1)
    if dist.get_rank() == 0 and step % 2 == 1:  #-
        torch.save(model.state_dict(), f"step{step}.pt")  #-
    #+ if step % 2 == 1:
        #+ weights = model.state_dict()
        #+ if dist.get_rank() == 0:
            #+ torch.save(weights, f"step{step}.pt")
    dist.barrier()
assert sorted(glob.glob("*.pt")) == ["step1.pt", "step3.pt"]
assert_close(torch.load("step3.pt"), model.state_dict())
