import torch
import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.testing import assert_close

from tiny import CPU, build_model


class Run:
    def __init__(self):
        self.model = FSDP(build_model(), device_id=CPU)
        self.is_main = dist.get_rank() == 0

    @property
    def weights(self):
        return self.model.state_dict()

    def save(self):
        #+ weights = self.weights
        if self.is_main:  #!
            weights = self.weights  #-
            torch.save(weights, "model.pt")
        dist.barrier()


dist.init_process_group("gloo")
Run().save()
assert_close(torch.load("model.pt"), build_model().state_dict())
