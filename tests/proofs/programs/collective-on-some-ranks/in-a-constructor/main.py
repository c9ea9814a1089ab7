import torch
import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.testing import assert_close

from tiny import CPU, build_model


class Exporter:
    def __init__(self, model):
        self.weights = model.state_dict()

    def write(self, path):
        torch.save(self.weights, path)


dist.init_process_group("gloo")
model = FSDP(build_model(), device_id=CPU)
#+ exporter = Exporter(model)
if dist.get_rank() == 0:  #!
    exporter = Exporter(model)  #-
    exporter.write("model.pt")
dist.barrier()
assert_close(torch.load("model.pt"), build_model().state_dict())
