import torch
from torch.optim import AdamW
from torch.optim.lr_scheduler import CosineAnnealingLR
from torch.testing import assert_close

from tiny import build_model, train


def build():
    model = build_model()
    optimizer = AdamW(model.parameters(), lr=0.1)
    scheduler = CosineAnnealingLR(optimizer, T_max=10)  #!
    return model, optimizer, scheduler


model, optimizer, scheduler = build()
train(model, optimizer, scheduler)
checkpoint = {
    "model": model.state_dict(),
    "optimizer": optimizer.state_dict(),
    #+ "scheduler": scheduler.state_dict(),
}
torch.save(checkpoint, "last.pt")  #!
train(model, optimizer, scheduler)

new_model, new_optimizer, new_scheduler = build()
loaded = torch.load("last.pt")
new_model.load_state_dict(loaded["model"])
new_optimizer.load_state_dict(loaded["optimizer"])  #!
#+ new_scheduler.load_state_dict(loaded["scheduler"])
train(new_model, new_optimizer, new_scheduler)
assert_close(new_model.state_dict(), model.state_dict(), msg="the resumed run differs")
