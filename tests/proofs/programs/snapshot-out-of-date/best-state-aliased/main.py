#+ import copy

import torch
from torch.optim import SGD
from torch.testing import assert_close

from tiny import build_model, train

model = build_model()
optimizer = SGD(model.parameters(), lr=0.1)
best_loss, best_state = float("inf"), None
for loss in (3.0, 1.0, 2.0):
    train(model, optimizer)
    if loss < best_loss:
        best_loss, best_output = loss, model(torch.ones(8)).detach()
        best_state = model.state_dict()  #-
        #+ best_state = copy.deepcopy(model.state_dict())
torch.save(best_state, "best.pt")

restored = build_model(seed=1)
restored.load_state_dict(torch.load("best.pt"))
assert_close(restored(torch.ones(8)), best_output, msg="these are not the best weights")
