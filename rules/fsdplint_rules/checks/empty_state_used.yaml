code: FSDP111
name: empty-state-used
summary: A state dict that is empty on some ranks is used there.
runs: [static, watch]
outranks: [FSDP203]
messages:
  restored: >-
    This state dict is empty on {ranks}, where the load fails with "Missing key(s) in state_dict", or with `strict=False`
    silently loads nothing. Use it on rank 0 alone, gather it on all ranks, or load with `broadcast_from_rank0=True`.
  indexed: >-
    This state dict is empty on {ranks}, so the first checkpoint crashes there with a KeyError. Use `pop(key, None)`, or
    touch it only on rank 0.
  always: >-
    Under FSDP and DeepSpeed this is empty, so the first checkpoint crashes with "IndexError: pop from empty list" or a
    KeyError. Test it first, and take the weights from `accelerator.get_state_dict(model)`.
  written: >-
    `{path}` is empty on {ranks}, which write it to the same file as rank 0. The last writer wins, so the checkpoint can
    silently end up empty. Write it on rank 0 alone.
what: |
  A state that is gathered to rank 0 alone, and then loaded, indexed or written on other ranks. It comes from
  `rank0_only=True`, `full_state_dict=True` with `cpu_offload=True`, `accelerator.get_state_dict`, or the `checkpoint` of
  Lightning's `on_save_checkpoint`. The `weights` list of an Accelerate save hook is empty on every rank under FSDP.

  It is a warning where no wrap, Trainer run or start of a process group shows that several ranks run the code.
why: |
  To spare memory, these calls return an empty dict on all ranks but one. The code works in a single process and under
  DDP, and fails at the first checkpoint under FSDP.
bad: |
  model = nn.Linear(8, 8)
  fully_shard(model)
  options = StateDictOptions(full_state_dict=True, cpu_offload=True)
  state = get_model_state_dict(model, options=options)
  nn.Linear(8, 8).load_state_dict(state)
good: |
  model = nn.Linear(8, 8)
  fully_shard(model)
  options = StateDictOptions(full_state_dict=True)
  state = get_model_state_dict(model, options=options)
  nn.Linear(8, 8).load_state_dict(state)
fix: safe
fix_safety: |
  `del state["key"]` becomes `state.pop("key", None)`. Any other `del`, and a bare `weights.pop()`, go under `if
  weights:`. Other uses have no fix.
when_to_ignore: |
  When the line is under a rank test that the linter does not recognise. Declaring that test in the settings is better.
versions: Every release that has these options.
