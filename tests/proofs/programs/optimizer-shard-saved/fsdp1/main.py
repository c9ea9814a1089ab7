import torch
import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.optim import AdamW
from torch.testing import assert_close

from tiny import CPU, build_model, train

dist.init_process_group("gloo")
model = FSDP(build_model(), device_id=CPU)
optimizer = AdamW(model.parameters())
train(model, optimizer)
checkpoint = {"optimizer": optimizer.state_dict()}  #-
#+ checkpoint = {"optimizer": FSDP.optim_state_dict(model, optimizer)}
if dist.get_rank() == 0:
    torch.save(checkpoint, "last.pt")
dist.barrier()

resumed = AdamW(model.parameters())
resumed.load_state_dict(torch.load("last.pt")["optimizer"])  #-
#+ resumed.load_state_dict(FSDP.optim_state_dict_to_load(model, resumed, torch.load("last.pt")["optimizer"]))
for weight in model.parameters():
    assert_close(resumed.state[weight]["exp_avg"], optimizer.state[weight]["exp_avg"], msg="the moments differ")
