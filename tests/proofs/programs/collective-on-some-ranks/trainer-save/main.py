import lightning as L

from tiny import build_model
from tiny_lightning import QUIET, Base, loader


class Task(Base):
    def __init__(self):
        super().__init__()
        self.net = build_model()

    def on_train_epoch_end(self):
        if self.trainer.is_global_zero:  #-
            self.trainer.save_checkpoint(f"epoch{self.current_epoch}.ckpt")  #-
        #+ self.trainer.save_checkpoint(f"epoch{self.current_epoch}.ckpt")


trainer = L.Trainer(devices=2, strategy="fsdp", max_epochs=2, enable_checkpointing=False, **QUIET)
trainer.fit(Task(), loader())
assert Task.load_from_checkpoint("epoch0.ckpt").net[0].weight.shape == (8, 8)
