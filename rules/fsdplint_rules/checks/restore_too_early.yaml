code: FSDP304
name: restore-too-early
summary: State is restored before the step that then overwrites it or needs it.
runs: [static, watch]
messages:
  lasting: >-
    `{name}` is built after the optimizer is restored, and its constructor scales the restored learning rate. The rate
    silently stays wrong for the rest of the run, even if the scheduler's state is loaded. Build it first, then restore.
  one-step: >-
    `{name}` is built after the optimizer is restored, and its constructor overwrites the restored learning rate. The first
    step after a resume silently uses the wrong rate. Build it first, then restore.
  unprepared: >-
    `load_state` restores only what has been prepared, and no model has been yet. It raises nothing, and training silently
    starts from scratch. Call it after `prepare`.
what: |
  A scheduler that is built after `optimizer.load_state_dict`, and Accelerate's `load_state` before `prepare`.

  `StepLR`, `ExponentialLR` and `CosineAnnealingLR` keep the rate that they find, and are not reported. The order of the
  two `load_state_dict` calls does not matter.
why: |
  A scheduler's constructor writes its first rate into the optimizer, and loading the scheduler's state does not write it
  back. `load_state` goes through the objects that `prepare` has registered, so before that it has nothing to do.
bad: |
  optimizer = torch.optim.AdamW(nn.Linear(8, 8).parameters())
  checkpoint = torch.load("last.pt")
  optimizer.load_state_dict(checkpoint["optimizer"])
  scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, start_factor=0.1)
  scheduler.load_state_dict(checkpoint["scheduler"])
good: |
  optimizer = torch.optim.AdamW(nn.Linear(8, 8).parameters())
  checkpoint = torch.load("last.pt")
  scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, start_factor=0.1)
  optimizer.load_state_dict(checkpoint["optimizer"])
  scheduler.load_state_dict(checkpoint["scheduler"])
fix: mixed
fix_safety: |
  The fix swaps the two statements. It is safe when both are in one function and nothing between can reach their
  objects, and every run that restores the optimizer restores the scheduler too. Otherwise it is unsafe. There is no fix
  when either would then run without what the load restores.
when_to_ignore: |
  When you set the rate yourself after the restore, or want only the registered objects from `load_state`.
versions: Every release of torch and Accelerate.
