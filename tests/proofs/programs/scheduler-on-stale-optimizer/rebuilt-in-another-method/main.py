import torch.distributed as dist
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.optim import AdamW
from torch.optim.lr_scheduler import StepLR

from tiny import CPU, build_model, train


class Run:
    def __init__(self):
        self.model = build_model()
        self.optimizer = AdamW(self.model.parameters(), lr=0.1)
        self.scheduler = StepLR(self.optimizer, step_size=1, gamma=0.5)  #!

    def shard(self):
        self.model = FSDP(self.model, device_id=CPU)
        self.optimizer = AdamW(self.model.parameters(), lr=0.1)  #!
        #+ self.scheduler = StepLR(self.optimizer, step_size=1, gamma=0.5)

    def fit(self):
        train(self.model, self.optimizer, self.scheduler)


dist.init_process_group("gloo")
run = Run()
run.shard()
run.fit()
assert run.optimizer.param_groups[0]["lr"] < 0.1, "the rate is still 0.1"
