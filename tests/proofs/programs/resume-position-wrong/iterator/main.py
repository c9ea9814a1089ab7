import torch
from tiny import build_model, train
from torchdata.stateful_dataloader import StatefulDataLoader

model = build_model()
optimizer = torch.optim.AdamW(model.parameters())
earlier = StatefulDataLoader(range(8))
next(iter(earlier))
torch.save(earlier.state_dict(), "loader.pt")

loader = StatefulDataLoader(range(8))
batches = iter(loader)  #-
loader.load_state_dict(torch.load("loader.pt"))
#+ batches = iter(loader)
for step in range(1, 4):
    batch = next(batches).item()
    assert batch == step, f"the resumed run reads {batch}"
    train(model, optimizer)
