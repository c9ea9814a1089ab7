"""The restart goes through `load_from_checkpoint`, so all but the weights starts again."""

import sys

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

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), lr=0.05)
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)]


L.seed_everything(0)
loader = DataLoader(torch.randn(8, 8), batch_size=4)
trainer = L.Trainer(devices=1, max_epochs=4, callbacks=[ModelCheckpoint("run", save_top_k=-1)], logger=False)
trainer.fit(Task.load_from_checkpoint(sys.argv[1]) if sys.argv[1:] else Task(), loader)
