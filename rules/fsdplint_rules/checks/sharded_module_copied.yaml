code: FSDP407
name: sharded-module-copied
summary: A sharded module is deep-copied, or its weights are averaged.
runs: [static, watch]
messages:
  fsdp1: >-
    This copies a module that is wrapped with FSDP1, and crashes with "cannot pickle 'module' object". Copy the model before
    the wrap, and wrap the copy in the same way.
  inner: >-
    This copies a module inside an FSDP1 wrapper. It crashes with "cannot pickle 'module' object", or silently copies one
    rank's flat slices. Copy the model before the wrap, and wrap the copy in the same way.
  fsdp2: >-
    This copies a module after `fully_shard`, and crashes with "FSDP does not support deepcopy". Copy the model first, and
    shard the copy in the same way.
  callback: >-
    `{name}` keeps a plain copy of the model, which does not fit its shards. Training crashes with "The size of tensor a
    must match the size of tensor b", or a MisconfigurationException. Make the copy in the module's `__init__`, so that it
    is sharded in the same way, and update it yourself.
what: |
  `copy.deepcopy` or `AveragedModel` on a module after FSDP1 or `fully_shard`, and Lightning's weight-averaging callbacks
  under an FSDP strategy.

  DDP, a copy made before the wrap, and a copy of a state dict are not reported.
why: |
  A sharded module holds process groups, which cannot be copied, and its parameters are one rank's slices. An average that
  starts late in training crashes only then.
bad: |
  model = nn.Linear(8, 8)
  fully_shard(model)
  average = copy.deepcopy(model)
good: |
  model = nn.Linear(8, 8)
  average = copy.deepcopy(model)
  fully_shard(model)
  fully_shard(average)
fix: none
fix_safety: There is no automatic fix, since the copy must be sharded too.
when_to_ignore: |
  When the class has a `__deepcopy__` of its own that handles the shards.
versions: Every release of FSDP.
