"""The average is swapped in for validation, and the checkpoint is written then."""

import os

import lightning as L
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn
from torch.utils.data import DataLoader


class Task(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Linear(8, 2)

    def training_step(self, batch, index):
        return self.net(batch).square().mean()

    def validation_step(self, batch, index):
        self.log("loss", self.training_step(batch, index))

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=0.05)


class Average(L.Callback):
    average, trained = None, None

    def on_train_epoch_start(self, trainer, module):
        if self.trained:
            module.load_state_dict(self.trained)

    def on_train_batch_end(self, trainer, module, *_):
        weights = module.state_dict()
        self.average = {key: (self.average or weights)[key].lerp(value, 0.1) for key, value in weights.items()}

    def on_validation_start(self, trainer, module):
        self.trained = {key: value.clone() for key, value in module.state_dict().items()}
        module.load_state_dict(self.average)

    def state_dict(self):
        return {"average": self.average}

    def load_state_dict(self, state):
        self.average = state["average"]


L.seed_everything(0)
loader = DataLoader(torch.randn(8, 8), batch_size=4)
callbacks = [Average(), ModelCheckpoint("run", "last", enable_version_counter=False)]
trainer = L.Trainer(devices=1, max_epochs=4, callbacks=callbacks, num_sanity_val_steps=0, logger=False)
trainer.fit(Task(), loader, loader, ckpt_path="run/last.ckpt" if os.path.exists("run/last.ckpt") else None)
