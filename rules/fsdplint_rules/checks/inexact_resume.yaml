code: FSDP314
name: inexact-resume
summary: A resumed run is sound, but differs from an unbroken one.
runs: [static]
opt_in: true
messages:
  generators: >-
    This resume does not restore the random generators, so dropout, noise and shuffling differ from an unbroken run, and
    with a fixed seed repeat those of its start. Save and restore each rank's generator state.
  data: >-
    The checkpoint is saved within a pass over the data, and this resume does not go back to that place. Use a stateful
    loader, or skip the batches that were trained.
  generators-data: >-
    This resume restores neither the random generators nor the position within the pass over the data, so the run differs
    from an unbroken one. Save and restore each rank's generator state, and use a stateful loader.
what: |
  A resume that does not restore the random generators, or the position within an epoch of a checkpoint that is saved
  there. A program that seeds its generators in each round needs no saved state.
why: |
  Most jobs train as well without. It matters where a run must be reproduced bit for bit, and where restarts are so
  frequent that the same first batches are seen again and again.
bad: |
  import sys

  model = nn.Linear(8, 8)
  optimizer = torch.optim.AdamW(model.parameters())
  checkpoint = torch.load(sys.argv[1])
  model.load_state_dict(checkpoint["model"])
  optimizer.load_state_dict(checkpoint["optimizer"])
  for epoch in range(checkpoint["epoch"] + 1, 10):
      for batch in torch.ones(4, 8):
          model(batch).sum().backward()
          optimizer.step()
      state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}
      torch.save(state, f"epoch-{epoch}.pt")
good: |
  import sys

  model = nn.Linear(8, 8)
  optimizer = torch.optim.AdamW(model.parameters())
  checkpoint = torch.load(sys.argv[1])
  model.load_state_dict(checkpoint["model"])
  optimizer.load_state_dict(checkpoint["optimizer"])
  torch.set_rng_state(checkpoint["rng"])
  for epoch in range(checkpoint["epoch"] + 1, 10):
      for batch in torch.ones(4, 8):
          model(batch).sum().backward()
          optimizer.step()
      state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}
      state["rng"] = torch.get_rng_state()
      torch.save(state, f"epoch-{epoch}.pt")
fix: none
fix_safety: |
  Each rank has generators of its own, which a single file does not hold, so there is no fix.
when_to_ignore: |
  When an exact resume is not needed.
versions: Every release of torch.
