import lightning as L
import torch
from tiny_lightning import QUIET, Base, loader


class Task(Base):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Linear(8, 8)

    def on_fit_start(self):  #-
    #+ def setup(self, stage):
        self.net.load_state_dict(torch.load("pretrained.pt"))  #!


def run(epochs, path=None):
    task, trainer = Task(), L.Trainer(accelerator="cpu", max_epochs=epochs, enable_checkpointing=False, **QUIET)
    trainer.fit(task, loader(), ckpt_path=path)
    trainer.save_checkpoint(f"{epochs}.ckpt")
    return task.state_dict()


torch.save(torch.nn.Linear(8, 8).state_dict(), "pretrained.pt")
run(1)
torch.testing.assert_close(run(2, "1.ckpt"), run(2), atol=1e-4, rtol=1e-4)
