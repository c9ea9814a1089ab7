import torch
import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.optim import AdamW

from tiny import CPU, build_model, train

dist.init_process_group("gloo")
model = build_model()
optimizer = AdamW(model.parameters())  #-
model = FSDP(model, device_id=CPU)
#+ optimizer = AdamW(model.parameters())
train(model, optimizer)
assert not torch.equal(model.state_dict()["0.weight"], build_model()[0].weight), "the weights did not change"
