import torch
from tiny import build_model, train


def run(epochs, path=None):
    model = build_model()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.1)
    first = 0
    if path:
        checkpoint = torch.load(path)  #!
        model.load_state_dict(checkpoint["model"])
        optimizer.load_state_dict(checkpoint["optimizer"])
        #+ torch.set_rng_state(checkpoint["rng"])
        first = checkpoint["epoch"] + 1
    for epoch in range(first, epochs):
        train(model, optimizer)
        model[0].bias.data += torch.randn(8)
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "rng": torch.get_rng_state(), "epoch": epoch}
        torch.save(state, f"epoch-{epoch}.pt")
    return model.state_dict()


unbroken = run(4)
torch.testing.assert_close(run(4, "epoch-1.pt"), unbroken)
