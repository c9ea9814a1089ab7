code: FSDP107
name: wrapper-bypassed
summary: Flat parameters are saved, loaded or used by going around the FSDP wrapper.
runs: [static, guard, watch]
outranks: [FSDP105, FSDP306]
messages:
  saved: >-
    `{path}` is taken from inside the FSDP wrapper, so it holds flat or empty slices. `{call}` succeeds, and the load
    fails with "size mismatch" or an unexpected `_flat_param` key. Take the state dict from the root wrapper, on all ranks.
  exported: >-
    `{call}` reads the weights from inside the FSDP wrapper, and silently writes flat or empty slices, which fail to load
    with "size mismatch". Gather them from the wrapped model on all ranks, and pass them as `state_dict=`.
  loaded: >-
    This loads into the module inside the FSDP wrapper, whose parameters are flat slices. It fails with "size mismatch",
    or with `strict=False` silently loads nothing. Load before wrapping, or call the wrapper on all ranks.
  method: >-
    `{name}` does not go through the FSDP wrapper's `forward`, so the root's parameters are still flat, and it crashes with
    "'weight' must be 2-D". Call it inside `summon_full_params(model, recurse=False)`, on all ranks.
  called: >-
    This calls the module inside the FSDP wrapper, whose parameters are flat slices. It crashes with "'weight' must be
    2-D" or "mat2 must be a matrix". Call the wrapper, on all ranks.
what: |
  Under FSDP1: `state_dict`, `load_state_dict`, `save_pretrained` or a forward on `.module`, on an unwrapped model, on an
  alias from before the wrap, or on the LightningModule; saving `named_parameters()`; and methods such as `generate`.

  DDP, FSDP2 and code inside `summon_full_params` are not reported.
why: |
  FSDP1 replaces a unit's parameters with one rank's slice of a flat tensor. Only the wrapper gathers them, in its own
  `forward` and its own state dict hooks. Going around it yields one-dimensional or empty tensors under the right names,
  and saving them raises nothing.
bad: |
  model = FSDP(nn.Linear(8, 8))
  state = model.module.state_dict()
  if dist.get_rank() == 0:
      torch.save(state, "model.pt")
good: |
  model = FSDP(nn.Linear(8, 8))
  state = model.state_dict()
  if dist.get_rank() == 0:
      torch.save(state, "model.pt")
fix: mixed
fix_safety: |
  The fix drops `.module`, or passes `accelerator.get_state_dict(model)`. Both are collectives, so it is safe only where
  all ranks are shown to get; under a rank test, the gather is moved out and the fix is unsafe. Adding
  `summon_full_params`, and loading through the wrapper, are unsafe. There is no fix under Lightning, or when another
  caller has DDP, since the keys would change.
when_to_ignore: |
  When every parameter belongs to a nested unit and all ranks make the call: those units then gather for themselves.
versions: Every release of FSDP1, and fairscale.
