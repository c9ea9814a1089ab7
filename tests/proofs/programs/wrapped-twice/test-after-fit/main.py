import lightning as L

from tiny import build_model
from tiny_lightning import QUIET, Base, loader


class Task(Base):
    def __init__(self):
        super().__init__()
        self.net = build_model()


model = Task()
trainer = L.Trainer(devices=2, strategy="fsdp", max_epochs=1, **QUIET)
trainer.fit(model, loader())
trainer.test(model, loader())  #-
#+ trainer.test(Task(), loader(), ckpt_path=trainer.checkpoint_callback.best_model_path)
