"""A Lightning trainer for eight GPUs. It resumes exactly, but for the faults that `--plant` names."""

import argparse
import copy
import os

import lightning as L
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins import MixedPrecision, TorchCheckpointIO
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--plant", type=lambda text: text.split(","), default=[])
parser.add_argument("--once", action="store_true", help="save only once")
args = parser.parse_args()


class Classifier(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(8, 16), nn.Dropout(0.2), nn.Linear(16, 2))
        self.passes = 0

    def training_step(self, batch, index):
        loss = nn.functional.cross_entropy(self.net(batch[0]), batch[1])
        self.log("loss", loss, on_epoch=True)
        return loss

    def on_train_epoch_start(self):
        self.passes += 1

    def train_dataloader(self):
        made = torch.Generator().manual_seed(self.passes if "data" in args.plant else self.current_epoch)
        return DataLoader(TensorDataset(torch.randn(24, 8, generator=made), torch.arange(24) % 2), batch_size=4)

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), 1e-2)
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: (step + 1) / 20)
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]

    def on_save_checkpoint(self, checkpoint):
        if self.trainer.is_global_zero or "hang" not in args.plant:
            checkpoint["generators"] = self.all_gather(torch.cuda.get_rng_state()).cpu()

    def on_load_checkpoint(self, checkpoint):
        if "rng" not in args.plant:
            torch.cuda.set_rng_state(checkpoint["generators"][self.global_rank].clone())
        if "weights" in args.plant:
            checkpoint["state_dict"] = self.state_dict()
        if "optimizer" in args.plant:
            checkpoint["optimizer_states"] = []
        if "schedule" in args.plant:
            checkpoint["lr_schedulers"] = []
        if "scaler" in args.plant:
            del checkpoint["MixedPrecision"]
        if "crash" in args.plant:
            self.passes = checkpoint["passes"]


class Average(L.Callback):
    def __init__(self, net):
        self.net = copy.deepcopy(net).requires_grad_(False)

    def on_train_batch_end(self, trainer, module, *_):
        for average, parameter in zip(self.net.to(module.device).parameters(), module.net.parameters()):
            average.lerp_(parameter.detach(), 0.1)

    def state_dict(self):
        return {} if "module" in args.plant else self.net.state_dict()

    def load_state_dict(self, state):
        self.net.load_state_dict(state)


class InPlace(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint, path, storage_options=None):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        torch.save(checkpoint, path)


L.seed_everything(0)
model = Classifier()
precision = MixedPrecision("16-mixed", "cuda", torch.amp.GradScaler(init_scale=256, growth_interval=2))
trainer = L.Trainer(
    accelerator="gpu",
    devices=8,
    num_nodes=2,
    strategy="ddp",
    max_epochs=3,
    reload_dataloaders_every_n_epochs=1,
    logger=False,
    plugins=[precision, *([InPlace()] if "interrupted-save" in args.plant else [])],
    callbacks=[
        Average(model.net),
        ModelCheckpoint("run", "last", enable_version_counter=False, every_n_epochs=2 if args.once else 1),
    ],
)
trainer.fit(model, ckpt_path="run/last.ckpt" if os.path.exists("run/last.ckpt") else None)
