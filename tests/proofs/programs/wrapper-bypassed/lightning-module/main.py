import lightning as L
import torch

from tiny import build_model
from tiny_lightning import QUIET, Base, loader


class Task(Base):
    def __init__(self):
        super().__init__()
        self.net = build_model()

    def on_train_end(self):
        weights = self.state_dict()  #-
        #+ weights = self.trainer.strategy.lightning_module_state_dict()
        if self.trainer.is_global_zero:
            torch.save(weights, "weights.pt")


trainer = L.Trainer(devices=2, strategy="fsdp", max_epochs=1, enable_checkpointing=False, **QUIET)
trainer.fit(Task(), loader())
if trainer.is_global_zero:
    Task().load_state_dict(torch.load("weights.pt"))
