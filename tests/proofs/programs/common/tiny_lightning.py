"""A small LightningModule and its data."""

import lightning as L
import torch
from torch.utils.data import DataLoader

QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}


class Base(L.LightningModule):
    """A subclass sets `net`."""

    def training_step(self, batch, batch_idx):
        return (self.net(batch) - 5).pow(2).mean()

    def test_step(self, batch, batch_idx):
        self.log("loss", self.training_step(batch, batch_idx), sync_dist=True)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.5)


def loader():
    return DataLoader(torch.ones(16, 8), batch_size=4)
