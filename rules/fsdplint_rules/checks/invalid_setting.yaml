code: FSDP502
name: invalid-setting
summary: A setting has a value that its reader refuses or misreads.
runs: [static, watch]
language: yaml
messages:
  refused: >-
    {Who} cannot use `{value}` for `{key}`, and the job stops as it starts ({error}). It takes {expected}.
  true-text: >-
    {Who} only tests `{key}` for truth, so the text "{value}" silently turns the option on. Write false without quotes.
  backend: >-
    The launcher stops at once with "'{value}' is not a valid DistributedType". Write FSDP, and choose its version with
    `fsdp_version` inside `fsdp_config`.
  no-strategy: >-
    Under FSDP1 `{key}` names a sharding strategy, and with `{value}` the job stops as it starts (KeyError).
  local: >-
    With LOCAL_STATE_DICT the save succeeds, but `load_state` then raises UnpicklingError, so the job cannot resume. Use
    SHARDED_STATE_DICT.
  size-under-2: >-
    Under FSDP2, SIZE_BASED_WRAP raises ValueError in `prepare` once a `ModuleList` holds more than `min_num_params`
    parameters, as a model's stack of layers usually does. Use TRANSFORMER_BASED_WRAP.
what: |
  A value outside the allowed ones in an Accelerate config, launch flags, `TrainingArguments`,
  `FullyShardedDataParallelPlugin` or an axolotl recipe. That includes values that only look right: `1e8`, which YAML
  reads as text; a list of layer classes, or a space after their commas; and `"cpu_offload": "false"`, which is true.

  A value that the reader never looks at under the FSDP version or wrap policy in use is not reported.
why: |
  Most of these stop the job with a bare `KeyError`, but only after it has waited in the queue and loaded its model.
bad: |
  distributed_type: FSDP
  fsdp_config:
    fsdp_state_dict_type: SHARDED
good: |
  distributed_type: FSDP
  fsdp_config:
    fsdp_state_dict_type: SHARDED_STATE_DICT
fix: mixed
fix_safety: |
  Joining a list, removing spaces, writing an integer out and correcting the case are safe. Choosing the nearest allowed
  name is a guess, and turning "false" into false changes the job, so those are unsafe. A value that comes from a
  variable has no fix.
when_to_ignore: |
  When a tool of your own rewrites the file before its reader sees it.
versions: Values are those of the declared Accelerate, Transformers or axolotl, and else of the current ones.
