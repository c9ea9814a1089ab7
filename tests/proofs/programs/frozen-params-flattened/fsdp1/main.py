import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.optim import AdamW
from torch.testing import assert_close

from tiny import CPU, build_model, train

dist.init_process_group("gloo")
model = build_model()
model[0].requires_grad_(False)
model = FSDP(model, device_id=CPU)  #-
#+ model = FSDP(model, device_id=CPU, use_orig_params=True)
train(model, AdamW(model.parameters()))
assert_close(model.state_dict()["0.weight"], build_model()[0].weight)
