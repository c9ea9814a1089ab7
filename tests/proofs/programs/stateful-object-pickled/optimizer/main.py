import torch
from torch.optim import AdamW
from torch.testing import assert_close

from tiny import build_model, train

model = build_model()
optimizer = AdamW(model.parameters(), lr=0.01)
train(model, optimizer)
torch.save({"model": model.state_dict(), "optimizer": optimizer}, "last.pt")  #-
#+ torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, "last.pt")
train(model, optimizer)

checkpoint = torch.load("last.pt", weights_only=False)
new_model = build_model(seed=1)
new_model.load_state_dict(checkpoint["model"])
new_optimizer = checkpoint["optimizer"]  #-
#+ new_optimizer = AdamW(new_model.parameters(), lr=0.01)
#+ new_optimizer.load_state_dict(checkpoint["optimizer"])
train(new_model, new_optimizer)
assert_close(new_model.state_dict(), model.state_dict(), msg="the resumed run differs")
