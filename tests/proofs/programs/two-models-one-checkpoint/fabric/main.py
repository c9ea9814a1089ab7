import lightning as L
from torch import nn

fabric = L.Fabric(devices=2, strategy="fsdp")
fabric.launch()
generator = fabric.setup(nn.Linear(2, 8))
critic = fabric.setup(nn.Linear(8, 2))
fabric.save("gan", {"generator": generator, "critic": critic})  #-
#+ fabric.save("generator", {"generator": generator})
#+ fabric.save("critic", {"critic": critic})
