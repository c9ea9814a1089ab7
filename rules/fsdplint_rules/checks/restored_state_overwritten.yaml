code: FSDP311
name: restored-state-overwritten
summary: Restored weights are replaced before training goes on.
runs: [static, watch]
messages:
  pretrained: >-
    These weights are loaded after the checkpoint is restored, and replace the trained ones. The run silently goes on from
    its starting weights, with the saved step and optimizer. Load them before the restore, or only when the job does not
    resume.
  initialised: >-
    The model is initialised after the checkpoint is restored, which replaces the trained weights. The run silently goes
    on with the saved step and optimizer. Initialise it before the restore, or only when the job does not resume.
  changed: >-
    `{path}` was restored, and then changed before the first optimizer step, so training does not go on from the
    checkpoint. Look for pretrained weights, an initialisation, or a flag that is no part of the state dict.
  swapped: >-
    The checkpoint holds other values of `{path}` than those that training goes on with, as when an average is swapped in
    for validation. A resume trains on from those. Swap the weights back before the save.
what: |
  Pretrained weights or an initialisation that are applied to a model after a resume has restored it. That includes
  Lightning's hooks from `on_fit_start` on, which run after the Trainer's own restore.

  `watch()` reports a restored parameter that changes before the first step, whatever changes it, and a checkpoint that is
  written while other weights are swapped in.

  A load into a frozen part, and one that a test keeps out of resumed runs, are not reported. After
  `Checkpointer.resume`, only what every run does is reported.
why: |
  The step, the schedule and the moments are those of the checkpoint, and the weights are not. The loss jumps back, and
  nothing raises.
bad: |
  import sys

  model = nn.Linear(8, 8)
  optimizer = torch.optim.AdamW(model.parameters())
  checkpoint = torch.load(sys.argv[1])
  model.load_state_dict(checkpoint["model"])
  optimizer.load_state_dict(checkpoint["optimizer"])
  model.load_state_dict(torch.load("pretrained.pt"))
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
  model.load_state_dict(torch.load("pretrained.pt"))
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
  Whether the load is to move or to be skipped depends on the program, so there is no fix.
when_to_ignore: |
  When a resumed job is never given the option that loads the starting weights.
versions: Every release of torch and Lightning.
