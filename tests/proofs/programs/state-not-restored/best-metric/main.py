import torch
from tiny import build_model, train


def run(losses, path=None):
    model = build_model()
    optimizer = torch.optim.AdamW(model.parameters())
    first, lowest = 0, float("inf")
    if path:
        checkpoint = torch.load(path)
        model.load_state_dict(checkpoint["model"])
        optimizer.load_state_dict(checkpoint["optimizer"])
        first = checkpoint["epoch"] + 1
        #+ lowest = checkpoint["loss"]
    for epoch in range(first, len(losses)):
        train(model, optimizer)
        loss = float(losses[epoch])
        if loss < lowest:  #!
            lowest = loss
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch, "loss": loss}
            torch.save(state, "best.pt")


run(torch.tensor([3, 1]))
run(torch.tensor([3, 1, 2]), "best.pt")
best = torch.load("best.pt")["epoch"]
assert best == 1, f"the best checkpoint is of epoch {best}"
