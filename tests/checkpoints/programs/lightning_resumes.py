"""Resumes from Lightning's checkpoints, whole and not, and records what each rank got back."""

import json
import shutil
from pathlib import Path

import lightning as L
import torch
import torch.distributed as dist
from lightning.pytorch.strategies import FSDPStrategy, SingleDeviceStrategy
from torch.utils.data import DataLoader


class Regressor(L.LightningModule):
    seen = None

    def __init__(self):
        super().__init__()
        self.net = torch.nn.Linear(8, 2)

    def training_step(self, batch, batch_idx):
        self.seen = self.seen or self.observed()
        return self.net(batch).pow(2).mean()

    def observed(self):
        return {"optimizer": bool(self.optimizers().state), "step": self.global_step, "random states": torch.rand(1).item()}

    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters())
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1)]


def fit(kind, epochs, path=None):
    strategy = SingleDeviceStrategy("cpu") if kind == "plain" else FSDPStrategy(state_dict_type=kind)
    trainer = L.Trainer(
        accelerator="cpu" if kind == "plain" else "cuda", devices=1 if kind == "plain" else 2, strategy=strategy,
        max_epochs=epochs, logger=False,
        enable_checkpointing=False, enable_progress_bar=False, enable_model_summary=False,
    )
    model = Regressor()
    trainer.fit(model, DataLoader(torch.ones(8, 8), batch_size=4), ckpt_path=path)
    return trainer, model


for kind in ("full", "sharded", "plain"):
    trainer, model = fit(kind, 1)
    if kind != "plain" or dist.get_rank() == 0:
        trainer.save_checkpoint(f"{kind}-whole.ckpt")
        trainer.save_checkpoint(f"{kind}-weights-only.ckpt", weights_only=True)
    expected = model.observed()
    if dist.get_rank() == 0 and kind != "sharded":
        for key in ("state_dict", "optimizer_states", "lr_schedulers", "loops"):
            torch.save({k: v for k, v in torch.load(f"{kind}-whole.ckpt").items() if k != key}, f"{kind}-no-{key}.ckpt")
    elif dist.get_rank() == 0:
        shutil.copytree("sharded-whole.ckpt", "sharded-half-written.ckpt", ignore=shutil.ignore_patterns("meta.pt"))
    dist.barrier()
    for path in sorted(Path().glob(f"{kind}-*.ckpt")):
        try:
            seen = fit(kind, 2, path)[1].seen
            outcome = [part for part in expected if seen[part] != expected[part]]
        except BaseException as error:  # DCP's errors are no `Exception`
            outcome = type(error).__name__
        Path(f"{path}.{dist.get_rank()}.json").write_text(json.dumps(outcome))
