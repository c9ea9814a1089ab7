from pathlib import Path

import lightning as L
import torch
from lightning.pytorch.strategies import FSDPStrategy
from torch import nn
from torch.utils.data import DataLoader


class Regressor(L.LightningModule):
    def __init__(self, folder):
        super().__init__()
        self.save_hyperparameters()
        self.net = nn.Linear(8, 2)

    def training_step(self, batch, batch_idx):
        return self.net(batch).pow(2).mean()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


strategy = FSDPStrategy(state_dict_type="sharded")
trainer = L.Trainer(accelerator="cuda", devices=2, strategy=strategy, max_epochs=1, logger=False, enable_checkpointing=False)
model = Regressor("data")
trainer.fit(model, DataLoader(torch.randn(8, 8), batch_size=4))
trainer.save_checkpoint("sound.ckpt")
model.hparams.folder = Path("data")
trainer.save_checkpoint("path.ckpt")
