code: FSDP308
name: state-not-restored
summary: A resume leaves out a part of the training state.
runs: [static, watch]
messages:
  optimizer: >-
    The optimizer's state {state}. Training goes on from the saved position with the moments at zero, which gives no error
    and often a spike in the loss. Save its `state_dict()` with the weights, and load it on resume.
  weights: >-
    The model's state {state}. Training silently goes on from the saved position and moments, with untrained weights. Load
    its `state_dict()` on resume.
  scaler: >-
    The gradient scaler's state {state}. After a resume its scale starts over, and fp16 steps are skipped or lose small
    gradients until it has settled. Save and load its `state_dict()`.
  average: >-
    The averaged copy of the model {state}. After a resume the average silently starts over, and the next checkpoint
    replaces the old one. Load its `state_dict()` on resume.
  best: >-
    The best metric that this compares with starts over in a resumed run. The first result then counts as the best, and
    its checkpoint replaces or outranks a better one. Save the best value, and read it back on resume.
  trainable: >-
    `{path}` is trained, but this checkpoint does not hold it, so a resume silently puts it back to its starting value.
    With PEFT, name its module in `modules_to_save`.
what: |
  A resume is a path that restores a step or an epoch and then trains on. This rule reports one that leaves out:

  - an optimizer that keeps moments;
  - the weights that lie beside a restored optimizer's state;
  - a gradient scaler that may be enabled;
  - a saved copy of the model, such as an exponential moving average;
  - the best metric so far, where a comparison with it decides on a save;
  - under `watch()`, trained weights that the checkpoint lacks, such as a layer beside an adapter.

  It is an error if weights, an optimizer or an average are saved and nothing reads them. It is a warning if the state is not
  saved either, or if another way to start restores it.

  Loading weights alone is fine-tuning, and is not reported. Nor are SGD without momentum, an optimizer that is built anew
  in each epoch, a restore that a flag can turn off, and a final export.
why: |
  Nothing raises. The step count and the logs go on as if the job had never stopped, while Adam takes its first, largest
  steps again, the average forgets its history, or a worse model replaces the best one.
bad: |
  import sys

  model = nn.Linear(8, 8)
  optimizer = torch.optim.AdamW(model.parameters())
  checkpoint = torch.load(sys.argv[1])
  model.load_state_dict(checkpoint["model"])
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
fix: unsafe
fix_safety: |
  The fix adds the missing `load_state_dict` beside the others, and the missing entry to the save. It is offered for whole
  states in a `torch.save` file, and is unsafe because the resumed run trains differently. The best metric has no fix.
when_to_ignore: |
  When a run is meant to go on with a fresh optimizer, as at the start of a second stage.
versions: Every release of torch.
