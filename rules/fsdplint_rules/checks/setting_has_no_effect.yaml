code: FSDP503
name: setting-has-no-effect
summary: A valid setting does not apply under this FSDP version or wrap policy.
runs: [static, watch]
language: yaml
messages:
  launcher-off: >-
    `distributed_type` is not FSDP, so `{key}` is ignored and the job runs without FSDP. Set `distributed_type: FSDP`,
    or remove the block.
  trainer-off: >-
    Without `fsdp=True`, {who} ignores `{key}`: none of these settings take effect. Pass `fsdp=True`, or remove it.
  strategy-under-2: >-
    `{value}` is a strategy of FSDP1. Under FSDP2 `{key}` is a boolean, and the job stops as it starts with "invalid
    truth value". Write true for FULL_SHARD and false for SHARD_GRAD_OP; the others need a device mesh or version 1.
  ignored-under-2: >-
    FSDP2 silently ignores `{key}`, so the job shards fully and not as `{value}`. Use `reshard_after_forward: false` for
    SHARD_GRAD_OP; the others need a device mesh or version 1.
  plugin-strategy-under-2: >-
    FSDP2 has no `{key}`, and with it {who} raises "reshard_after_forward set to None". Pass `reshard_after_forward`
    instead: True for FULL_SHARD, False for SHARD_GRAD_OP.
  local-under-2: >-
    FSDP2 has no LOCAL_STATE_DICT, and the job stops as it starts with a ValueError. Use SHARDED_STATE_DICT.
  refused-under-2: >-
    FSDP2 has no `{key}`, and {who} raises "not yet implemented in FSDP2" for any value. Remove it.
  word-under-2: >-
    {Who} uses FSDP2 unless `fsdp_config` says otherwise, and raises "is only available with FSDP1" for `{value}`. Write
    `full_shard` or `shard_grad_op` in lower case, or set `"version": 1`.
  strategy-loses: >-
    Under FSDP1 `{key}` silently loses to `sharding_strategy`, whose default is FULL_SHARD, so `{value}` has no effect.
    Give the strategy as `sharding_strategy`.
  trainer-strategy-loses: >-
    Under FSDP1, {who} passes `{value}` on as `reshard_after_forward`, where it silently loses to the default
    FULL_SHARD. Set `fsdp_sharding_strategy` in the launcher's config, or use FSDP2.
  boolean-under-1: >-
    A boolean `{key}` belongs to FSDP2. Under FSDP1 the job stops as it starts. Set the version to 2, or remove the key.
  needs-2: >-
    `{key}` needs FSDP2, and under FSDP1 the job stops as it starts. Set the version to 2, or remove the key.
  no-policy: >-
    `{key}` is silently ignored under the wrap policy NO_WRAP. The model becomes one FSDP unit, so every rank gathers
    all of it at once. Set `auto_wrap_policy`.
  other-policy: >-
    `{key}` is silently ignored, since the default wrap policy of {who} goes by layer classes. Set `auto_wrap_policy` to
    SIZE_BASED_WRAP.
  no-auto-wrap: >-
    `{key}` is silently ignored unless `fsdp` has the word `auto_wrap`. The model becomes one FSDP unit, so every rank
    gathers all of it at once.
  overrides-launcher: >-
    With `fsdp` set, {who} silently replaces the launcher's FSDP version, wrap policy and state dict type with its own
    defaults (2, TRANSFORMER_BASED_WRAP, FULL_STATE_DICT). Repeat them in `fsdp_config`, or leave `fsdp` out.
what: |
  An FSDP1 setting under FSDP2 or the other way round, layer classes or a size threshold without their wrap policy, and
  an `fsdp_config` while FSDP is off. It reads Accelerate configs, launch flags, `TrainingArguments`,
  `FullyShardedDataParallelPlugin` and axolotl recipes.

  Leftovers that change nothing are not reported: prefetch keys, `use_orig_params` or `sharding_strategy: FULL_SHARD`
  under FSDP2, and a stray key beside a wrap policy that works.
why: |
  The launcher's default is FSDP1 with no wrap policy, and the Trainer's is FSDP2 with one, so a config that moves between
  them changes its meaning. Some mismatches stop the job. Most just train with another sharding than was asked for.
bad: |
  distributed_type: FSDP
  fsdp_config:
    fsdp_transformer_layer_cls_to_wrap: LlamaDecoderLayer
good: |
  distributed_type: FSDP
  fsdp_config:
    fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP
    fsdp_transformer_layer_cls_to_wrap: LlamaDecoderLayer
fix: mixed
fix_safety: |
  Under FSDP2, turning FULL_SHARD into true and SHARD_GRAD_OP into false is safe, since the job could not start. Adding a
  wrap policy or renaming the strategy's key changes how a working job shards, and is unsafe.
when_to_ignore: |
  When the program sets the wrap policy or strategy on `accelerator.state.fsdp_plugin` itself.
versions: |
  FSDP2 came with Accelerate 1.6. From Transformers 5.10, `fsdp=` means FSDP2 and overrides the launcher's config.
