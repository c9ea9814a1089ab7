import lightning as L
from torch.testing import assert_close

from tiny import build_model

fabric = L.Fabric(accelerator="cpu", devices=1)
model = fabric.setup(build_model())
fabric.save("last.ckpt", {"model": model})

restored = fabric.setup(build_model(seed=1))
fabric.load("last.ckpt", {"model": restored.state_dict()})  #-
#+ fabric.load("last.ckpt", {"model": restored})
assert_close(restored.state_dict(), model.state_dict(), msg="the weights were not restored")
