import lightning as L
import torch
from torch.optim import AdamW
from torch.testing import assert_close

from tiny import build_model

fabric = L.Fabric(devices=2, strategy="fsdp")
fabric.launch()
model = fabric.setup(build_model())
optimizer = fabric.setup_optimizers(AdamW(model.parameters()))
fabric.backward(model(torch.ones(4, 8)).sum())
optimizer.step()
fabric.save("last", {"model": model, "optimizer": optimizer.state_dict()})  #-
#+ fabric.save("last", {"model": model, "optimizer": optimizer})

resumed = fabric.setup_optimizers(AdamW(model.parameters()))
fabric.load("last", {"model": model, "optimizer": resumed})
for weight in filter(torch.numel, model.parameters()):
    assert_close(resumed.state[weight]["exp_avg"], optimizer.state[weight]["exp_avg"], msg="the moments differ")
