import torch
import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP

from tiny import CPU, build_model

dist.init_process_group("gloo")
net = build_model()
net[0].requires_grad_(False)
#+ trainable = {name for name, weight in net.named_parameters() if weight.requires_grad}
model = FSDP(net, device_id=CPU, use_orig_params=True)
trainable = {name for name, weight in model.named_parameters() if weight.requires_grad}  #-
adapter = {name: tensor for name, tensor in model.state_dict().items() if name in trainable}  #!
if dist.get_rank() == 0:
    torch.save(adapter, "adapter.pt")
dist.barrier()
assert set(torch.load("adapter.pt")) == {"2.weight", "2.bias"}, "no trainable weight was saved"
