import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.optim import AdamW
from torch.optim.lr_scheduler import StepLR
from torch.testing import assert_close

from tiny import CPU, build_model


def build(seed):
    model = FSDP(build_model(seed), device_id=CPU)
    return model, StepLR(AdamW(model.parameters()), step_size=seed)


dist.init_process_group("gloo")
model, scheduler = build(seed=1)
dcp.save({"model": model.state_dict(), "scheduler": scheduler.state_dict()}, checkpoint_id="ckpt")

model, scheduler = build(seed=2)
dcp.load({"model": model.state_dict(), "scheduler": scheduler.state_dict()}, checkpoint_id="ckpt")  #-
#+ dcp.load({"model": model, "scheduler": scheduler}, checkpoint_id="ckpt")
assert scheduler.step_size == 1, "nothing was restored"
assert_close(model.state_dict(), build_model(seed=1).state_dict())
