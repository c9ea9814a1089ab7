import functools

import lightning as L
from lightning.pytorch.strategies import FSDPStrategy
from torch import nn
from torch.distributed.fsdp.wrap import size_based_auto_wrap_policy

from tiny import build_model
from tiny_lightning import QUIET, Base, loader


class Task(Base):
    def __init__(self, net: nn.Module, width: int = 8):
        super().__init__()
        self.save_hyperparameters()  #-
        #+ self.save_hyperparameters(ignore=["net"])
        self.net = net


policy = functools.partial(size_based_auto_wrap_policy, min_num_params=50)
trainer = L.Trainer(devices=2, strategy=FSDPStrategy(auto_wrap_policy=policy), max_epochs=1, **QUIET)
trainer.fit(Task(build_model()), loader())
trainer.save_checkpoint("final.ckpt")

restored = Task.load_from_checkpoint("final.ckpt")  #-
#+ restored = Task.load_from_checkpoint("final.ckpt", net=build_model())
assert restored.hparams.width == 8 and restored.net[0].weight.shape == (8, 8)
