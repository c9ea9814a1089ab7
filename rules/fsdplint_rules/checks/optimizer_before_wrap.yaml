code: FSDP401
name: optimizer-before-wrap
summary: An optimizer holds parameters that sharding has replaced.
runs: [static, guard, watch]
messages:
  stale: >-
    {subject} holds parameters that the model no longer has, because they were replaced after it was built. Nothing is
    raised, but the weights never change, and checkpoints hold no optimizer state. Build it after the model is wrapped.
what: |
  An optimizer that is built before `fully_shard`, before FSDP1 without `use_orig_params=True`, before FSDP1 materialises
  a model from the meta device, or before a framework call that does one of these.

  DDP, `torch.compile`, FSDP1 with `use_orig_params=True`, Fabric's ordinary `FSDPStrategy`, and an optimizer that is built
  again after the wrap are not reported.
why: |
  Sharding puts new parameter objects into the model. The optimizer keeps the old ones, which never get a gradient, so each
  step does nothing. The job runs at full speed with a constant loss.
bad: |
  model = nn.Linear(8, 8)
  optimizer = torch.optim.AdamW(model.parameters())
  fully_shard(model)
  optimizer.step()
good: |
  model = nn.Linear(8, 8)
  fully_shard(model)
  optimizer = torch.optim.AdamW(model.parameters())
  optimizer.step()
fix: mixed
fix_safety: |
  The fix moves the optimizer below the wrap, and splits a joint `setup` or `prepare` call to do so. It is safe when
  both calls are in one function, and nothing in between can reach the model or the optimizer. Otherwise it is unsafe.
  There is no fix when the optimizer picks parameters by `requires_grad` and would pass a change of it.
when_to_ignore: |
  When code that the linter cannot follow points the parameter groups at the new parameters.
versions: Every release of FSDP1 and FSDP2.
