code: FSDP312
name: save-load-mismatch
summary: A load expects something other than what the save writes.
runs: [static, watch]
messages:
  key: >-
    This reads the key `{key}`, but the checkpoint is written with {written}. The resume raises `KeyError`. Use one name
    on both sides.
  default: >-
    This looks for the key `{key}`, but the checkpoint is written with {written}. The resume never finds it, and silently
    goes on without. Use one name on both sides.
  kind: >-
    `{path}` holds the {saved}'s state, but the {target} is given it. The resume raises, often `KeyError: 'param_groups'`,
    or silently restores nothing. Check the order of the arguments on both sides.
  whole: >-
    The model is given the whole checkpoint, whose weights lie under `{key}`. The load raises "Missing key(s) in
    state_dict". Pass that entry.
  whole-silent: >-
    The model is given the whole checkpoint, whose weights lie under `{key}`. With `strict=False` no key matches and
    nothing is loaded, with no error. Pass that entry.
  shape: >-
    `{path}` was saved with the shape {saved}, but has {live} here, so the load raises "size mismatch". Build the model as
    it was trained; if tokens were added, resize the embeddings before the load.
what: |
  A load that disagrees with the save that wrote its file:

  - it reads a key that is never written;
  - it gives an entry to another kind of object than the one that it came from;
  - it passes a whole checkpoint as a model's weights, DeepSpeed's model states among them;
  - under `watch()`, a tensor's shape does not fit.

  A save and a load are compared if they name one file, or if the load resumes and most of their keys agree. A fallback
  for older files is not reported.
why: |
  The save works, so the fault shows only at the first resume, when every checkpoint of the run has it.
bad: |
  import sys

  model = nn.Linear(8, 8)
  optimizer = torch.optim.AdamW(model.parameters())
  checkpoint = torch.load(sys.argv[1])
  model.load_state_dict(checkpoint["model"])
  optimizer.load_state_dict(checkpoint["optim"])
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
  for epoch in range(checkpoint["epoch"] + 1, 10):
      for batch in torch.ones(4, 8):
          model(batch).sum().backward()
          optimizer.step()
      state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}
      torch.save(state, f"epoch-{epoch}.pt")
fix: none
fix_safety: |
  Which side is to change depends on the checkpoints that exist, so there is no fix.
when_to_ignore: |
  When the load is for files that another program writes.
versions: Every release of torch.
