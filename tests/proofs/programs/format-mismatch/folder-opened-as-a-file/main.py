import lightning as L
import torch
#+ from lightning.fabric.strategies import FSDPStrategy
from torch.testing import assert_close

from tiny import build_model

fabric = L.Fabric(devices=2, strategy="fsdp")  #-
#+ fabric = L.Fabric(devices=2, strategy=FSDPStrategy(state_dict_type="full"))
fabric.launch()
fabric.save("model.ckpt", {"model": fabric.setup(build_model())})
fabric.barrier()
checkpoint = torch.load("model.ckpt")  #!
assert_close(checkpoint["model"], build_model().state_dict())
