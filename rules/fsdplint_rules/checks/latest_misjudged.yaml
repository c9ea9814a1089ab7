code: FSDP313
name: latest-misjudged
summary: The newest checkpoint is chosen by the wrong order.
runs: [static]
messages:
  text: >-
    This orders the checkpoints by their names as text, in which 900 comes after 1000. Once the number gains a digit, the
    program silently takes an older checkpoint. Sort by the number.
  text-deletes: >-
    This orders the checkpoints by their names as text, in which 1000 comes before 900. Once the number gains a digit, the
    program deletes the newest checkpoint. Sort by the number.
  listing: >-
    The last entry of this listing is taken for the newest checkpoint, but a file system lists names in no fixed order.
    Sort by the number.
  listing-deletes: >-
    The checkpoints to delete are picked by their place in this listing, but a file system lists names in no fixed order,
    so the newest may go. Sort by the number.
what: |
  A checkpoint that is picked from a folder's listing, to be loaded or deleted, by a text sort of numbers that are not
  padded with zeros, or with no sort at all.

  A sort with a `key`, and names such as `f"{step:08d}"`, are not reported.
why: |
  It works until the step gains a digit. From then on each restart silently loses the later work, and a rotation deletes
  the wrong files.
bad: |
  import os

  model = nn.Linear(8, 8)
  optimizer = torch.optim.AdamW(model.parameters())
  checkpoint = torch.load(os.path.join("runs", max(os.listdir("runs"))))
  model.load_state_dict(checkpoint["model"])
  optimizer.load_state_dict(checkpoint["optimizer"])
  for epoch in range(checkpoint["epoch"] + 1, 10):
      for batch in torch.ones(4, 8):
          model(batch).sum().backward()
          optimizer.step()
      state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}
      torch.save(state, "draft.pt")
      os.replace("draft.pt", f"runs/{epoch}.pt")
good: |
  import os

  model = nn.Linear(8, 8)
  optimizer = torch.optim.AdamW(model.parameters())
  newest = max(os.listdir("runs"), key=lambda name: int(name.split(".")[0]))
  checkpoint = torch.load(os.path.join("runs", newest))
  model.load_state_dict(checkpoint["model"])
  optimizer.load_state_dict(checkpoint["optimizer"])
  for epoch in range(checkpoint["epoch"] + 1, 10):
      for batch in torch.ones(4, 8):
          model(batch).sum().backward()
          optimizer.step()
      state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}
      torch.save(state, "draft.pt")
      os.replace("draft.pt", f"runs/{epoch}.pt")
fix: unsafe
fix_safety: |
  The fix sorts by the numbers in the names. It is unsafe, since the program may then load or delete another file.
when_to_ignore: |
  When all numbers of a run have as many digits.
versions: Every release of Python.
