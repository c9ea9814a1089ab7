import torch
from torch.optim import AdamW
from torch.optim.lr_scheduler import LinearLR

from tiny import build_model, train

model = build_model()
optimizer = AdamW(model.parameters(), lr=0.1)
scheduler = LinearLR(optimizer, start_factor=0.1, total_iters=10)
train(model, optimizer, scheduler)
torch.save({"optimizer": optimizer.state_dict(), "scheduler": scheduler.state_dict()}, "last.pt")

checkpoint = torch.load("last.pt")
new_optimizer = AdamW(model.parameters(), lr=0.1)
new_optimizer.load_state_dict(checkpoint["optimizer"])  #-
new_scheduler = LinearLR(new_optimizer, start_factor=0.1, total_iters=10)  #!
#+ new_optimizer.load_state_dict(checkpoint["optimizer"])
new_scheduler.load_state_dict(checkpoint["scheduler"])
assert new_optimizer.param_groups[0]["lr"] == optimizer.param_groups[0]["lr"], "the rate differs"
