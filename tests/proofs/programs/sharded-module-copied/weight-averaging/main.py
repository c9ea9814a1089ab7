import lightning as L
from lightning.pytorch.callbacks import EMAWeightAveraging

from tiny import build_model
from tiny_lightning import QUIET, Base, loader


class Task(Base):
    def __init__(self):
        super().__init__()
        self.net = build_model()


average = EMAWeightAveraging(decay=0.9)  #!
trainer = L.Trainer(devices=2, strategy="fsdp", max_epochs=1, callbacks=[average], **QUIET)  #-
#+ trainer = L.Trainer(devices=2, strategy="ddp", max_epochs=1, callbacks=[average], **QUIET)
trainer.fit(Task(), loader())
