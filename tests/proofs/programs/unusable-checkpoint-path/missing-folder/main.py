#+ import os

import lightning as L
from lightning.fabric.strategies import FSDPStrategy

from tiny import build_model

fabric = L.Fabric(devices=2, strategy=FSDPStrategy(state_dict_type="full"))
fabric.launch()
model = fabric.setup(build_model())
#+ os.makedirs("checkpoints", exist_ok=True)
fabric.save("checkpoints/last.ckpt", {"model": model})  #!
