from pathlib import Path

import lightning as L

from tiny import build_model
from tiny_lightning import QUIET, Base, loader


class Task(Base):
    def __init__(self, data: Path):
        super().__init__()
        self.save_hyperparameters()  #-
        #+ self.save_hyperparameters(ignore=["data"])
        self.net = build_model()


trainer = L.Trainer(accelerator="cpu", max_epochs=1, **QUIET)
trainer.fit(Task(Path("data")), loader())
trainer.save_checkpoint("last.ckpt")

resumed = L.Trainer(accelerator="cpu", max_epochs=2, **QUIET)
resumed.fit(Task(Path("data")), loader(), ckpt_path="last.ckpt")
assert resumed.global_step == 8
