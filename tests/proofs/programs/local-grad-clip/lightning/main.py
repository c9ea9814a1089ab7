import lightning as L

from tiny import build_model
from tiny_lightning import QUIET, Base, loader


class Task(Base):
    def __init__(self):
        super().__init__()
        self.net = build_model()

    #+ def configure_gradient_clipping(self, optimizer, gradient_clip_val=None, gradient_clip_algorithm=None):
        #+ self.trainer.model.clip_grad_norm_(gradient_clip_val)


trainer = L.Trainer(devices=2, strategy="fsdp", gradient_clip_val=1.0, max_epochs=1, **QUIET)  #!
trainer.fit(Task(), loader())
