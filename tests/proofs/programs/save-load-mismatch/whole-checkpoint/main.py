import torch
from tiny import build_model

trained, model = build_model(seed=1), build_model()
torch.save({"model": trained.state_dict(), "step": 3}, "last.pt")
model.load_state_dict(torch.load("last.pt"), strict=False)  #-
#+ model.load_state_dict(torch.load("last.pt")["model"], strict=False)
torch.testing.assert_close(model.state_dict(), trained.state_dict())
