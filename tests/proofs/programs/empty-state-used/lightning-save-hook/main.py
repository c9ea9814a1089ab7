import lightning as L
import torch
from torch import nn

from tiny_lightning import QUIET, Base, loader


class Task(Base):
    def __init__(self):
        super().__init__()
        self.net = nn.Linear(8, 2)
        self.register_buffer("lookup", torch.zeros(100))

    def on_save_checkpoint(self, checkpoint):
        del checkpoint["state_dict"]["lookup"]  #-
        #+ checkpoint["state_dict"].pop("lookup", None)


trainer = L.Trainer(devices=2, strategy="fsdp", max_epochs=1, **QUIET)
trainer.fit(Task(), loader())
assert set(torch.load(trainer.checkpoint_callback.best_model_path)["state_dict"]) == {"net.weight", "net.bias"}
