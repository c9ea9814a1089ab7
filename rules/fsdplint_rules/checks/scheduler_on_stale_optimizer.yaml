code: FSDP402
name: scheduler-on-stale-optimizer
summary: A scheduler drives an optimizer that no longer steps.
runs: [static, guard, watch]
outranks: [FSDP303]
messages:
  stale: >-
    This scheduler drives an optimizer that another has replaced. The learning rate in use silently stays constant, with
    at most the warning "Detected call of `lr_scheduler.step()` before `optimizer.step()`". Build the scheduler again on
    the new optimizer.
what: |
  A scheduler that still steps after its optimizer was replaced by a new one for the same model, as happens when the
  optimizer is built again after the wrap.
why: |
  A scheduler writes the rate into the optimizer that it was given. The new optimizer never hears of it, so there is no
  warm-up and no decay, while `get_last_lr()` and the logs show the intended schedule.
bad: |
  model = nn.Linear(8, 8)
  optimizer = torch.optim.AdamW(model.parameters())
  scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=1)
  model = FSDP(model)
  optimizer = torch.optim.AdamW(model.parameters())
  optimizer.step()
  scheduler.step()
good: |
  model = FSDP(nn.Linear(8, 8))
  optimizer = torch.optim.AdamW(model.parameters())
  scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=1)
  optimizer.step()
  scheduler.step()
fix: none
fix_safety: There is no automatic fix, since only you know whether the schedule should restart or go on.
when_to_ignore: |
  When you copy the scheduler's rate into the new optimizer yourself.
versions: Every release of torch.
