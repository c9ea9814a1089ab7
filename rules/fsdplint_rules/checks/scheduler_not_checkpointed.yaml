code: FSDP303
name: scheduler-not-checkpointed
summary: A run can resume, but its learning rate schedule restarts.
runs: [static, watch]
outranks: [FSDP304]
messages:
  restarts: >-
    The optimizer is restored here, but its scheduler is not. After a resume the schedule silently starts again from step
    0. Save and load the scheduler's `state_dict()` too, or build it with `last_epoch`.
  step-only: >-
    Training goes on from the position that is loaded here, but the scheduler is not restored. The schedule silently starts
    again from step 0. Save and load the scheduler's `state_dict()` too, or build it with `last_epoch`.
  accelerate: >-
    `load_state` restores the optimizer, but its scheduler went to neither `prepare` nor `register_for_checkpointing`. After
    a resume the schedule silently starts again from step 0. Call `accelerator.register_for_checkpointing(scheduler)`.
what: |
  A run that restores its optimizer, its step or its epoch, and a scheduler that is neither restored nor moved to the
  right step.

  A scheduler built with `last_epoch`, steps that are replayed, `ExponentialLR`, a constant schedule and a load of the
  weights alone are not reported.
why: |
  The scheduler counts its own steps. Without that count, a resumed run warms up again or decays too late, and a
  `LinearLR` multiplies the restored rate until it overshoots.
bad: |
  model = nn.Linear(8, 8)
  optimizer = torch.optim.AdamW(model.parameters())
  scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=10)
  checkpoint = torch.load("last.pt")
  optimizer.load_state_dict(checkpoint["optimizer"])
  optimizer.step()
  scheduler.step()
good: |
  model = nn.Linear(8, 8)
  optimizer = torch.optim.AdamW(model.parameters())
  scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=10)
  checkpoint = torch.load("last.pt")
  optimizer.load_state_dict(checkpoint["optimizer"])
  scheduler.load_state_dict(checkpoint["scheduler"])
  optimizer.step()
  scheduler.step()
fix: unsafe
fix_safety: |
  The fix saves and restores the scheduler, or registers it with Accelerate; one that may be `None` is tested first. It
  is unsafe, since older checkpoints lack the entry. It never adds the scheduler to `prepare`, which would change how
  often it steps.
when_to_ignore: |
  When a resumed run is meant to start a new schedule.
versions: Every release of torch and Accelerate.
