import lightning as L
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

from tiny import build_model
from tiny_lightning import QUIET, Base, loader


class Task(Base):
    def __init__(self):
        super().__init__()
        self.net = build_model()

    def on_train_epoch_end(self):
        if self.trainer.is_global_zero:  #-
            self.log("score", 1.0, rank_zero_only=True)  #-
        #+ self.log("score", 1.0, sync_dist=True)


best = ModelCheckpoint(dirpath="checkpoints", monitor="score")
trainer = L.Trainer(devices=2, strategy="ddp", max_epochs=3, callbacks=[best], **QUIET)
trainer.fit(Task(), loader())
assert "state_dict" in torch.load(best.best_model_path)
