import lightning as L
from lightning.pytorch.strategies import FSDPStrategy
from torch import nn

from tiny_lightning import QUIET, Base, loader


class Task(Base):
    def __init__(self):
        super().__init__()
        self.net = None

    def configure_model(self):
        #+ if self.net is not None:
            #+ return
        self.net = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8))  #!


model = Task()
strategy = FSDPStrategy(auto_wrap_policy={nn.Linear})
trainer = L.Trainer(devices=2, strategy=strategy, max_epochs=3, enable_checkpointing=False, **QUIET)
trainer.fit(model, loader())
scores = trainer.test(model, loader())  #!
assert scores[0]["loss"] < 10, "this is the loss of an untrained model"
