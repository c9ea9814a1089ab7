import lightning as L
#+ from lightning.pytorch.strategies import FSDPStrategy
from pytorch_lightning.strategies import FSDPStrategy  #-

trainer = L.Trainer(devices=2, strategy=FSDPStrategy())  #!
assert isinstance(trainer.strategy, FSDPStrategy)
