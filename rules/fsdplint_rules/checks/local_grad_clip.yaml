code: FSDP408
name: local-grad-clip
summary: Gradients are clipped by the norm of one rank's shard.
runs: [static, watch]
messages:
  stock: >-
    Under {wrapper}, `torch.nn.utils.clip_grad_norm_` sees only this rank's part of the gradients. Each rank silently
    clips by a different norm that is too small. Call `model.clip_grad_norm_(max_norm)` on the wrapper, on all ranks.
  stage: >-
    This module is one stage of a pipeline, so `torch.nn.utils.clip_grad_norm_` silently clips each stage by its own
    norm. Take `get_total_norm`, all-reduce its square over the stages, and pass the root to `clip_grads_with_norm_`.
  trainer: >-
    Lightning's FSDP strategy cannot clip by norm: the first optimizer step raises "`gradient_clip_algorithm='norm'` is
    currently not supported for `FSDPPrecision`". Override `configure_gradient_clipping` and call
    `self.trainer.model.clip_grad_norm_(gradient_clip_val)` in it.
what: |
  A pipeline stage that is clipped on its own, which is a warning.

  `torch.nn.utils.clip_grad_norm_` on the parameters of an FSDP1 model, and a Lightning Trainer that has both the FSDP
  strategy and `gradient_clip_val` with the default algorithm.

  The stock function is right under FSDP2, DDP and `NO_SHARD`, and is not reported there.
why: |
  FSDP1 gives each rank a flat slice of the gradients. The stock function takes the norm of that slice, so every rank
  scales by its own factor and the update is no longer the clipped gradient. Nothing is raised.
bad: |
  model = FSDP(nn.Linear(8, 8))
  model(torch.randn(4, 8)).sum().backward()
  torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
good: |
  model = FSDP(nn.Linear(8, 8))
  model(torch.randn(4, 8)).sum().backward()
  model.clip_grad_norm_(1.0)
fix: mixed
fix_safety: |
  The call becomes `model.clip_grad_norm_(...)`, under a `hasattr` test if some run may leave the model unsharded. That
  method is a collective, so the fix is safe only when all ranks are shown to reach the line. There is none under a test
  of the rank's own data, when the argument is not exactly `model.parameters()`, or with an option that the method
  lacks.
when_to_ignore: |
  When the job only ever runs on one rank, or clipping each shard separately is what you want.
versions: Every release of FSDP1.
