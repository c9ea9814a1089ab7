import copy

import torch
from tiny import build_model, train


def run(epochs, path=None):
    model = build_model()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.1)
    average = copy.deepcopy(model)
    first = 0
    if path:
        checkpoint = torch.load(path)  #!
        model.load_state_dict(checkpoint["model"])
        optimizer.load_state_dict(checkpoint["optimizer"])
        #+ average.load_state_dict(checkpoint["average"])
        first = checkpoint["epoch"] + 1
    for epoch in range(first, epochs):
        train(model, optimizer)
        for slow, fast in zip(average.parameters(), model.parameters()):
            slow.data.lerp_(fast.data, 0.1)
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "average": average.state_dict(), "epoch": epoch}
        torch.save(state, f"epoch-{epoch}.pt")
    return average.state_dict()


unbroken = run(4)
torch.testing.assert_close(run(4, "epoch-1.pt"), unbroken)
