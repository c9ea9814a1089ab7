code: FSDP504
name: conflicting-settings
summary: Two settings cannot go together.
runs: [static, watch]
language: yaml
messages:
  refused: >-
    `{key}` does not go with the other settings, and the job stops as it starts with "{quote}".
  launcher-sync: >-
    RAM-efficient loading, which is on unless it is turned off, needs `{key}`. The launcher stops at once with "When using
    `--fsdp_cpu_ram_efficient_loading` set `--fsdp_sync_module_states` to `True`". Set `{key}` to true.
  trainer-sync: >-
    RAM-efficient loading needs `{key}`, and {who} raises a ValueError without it. Set `{key}` to true.
  offload-alone: >-
    `{key}` has nothing to offload, and the job stops as it starts with "requires `activation_checkpointing=True`". Turn
    activation checkpointing on, or this off.
  double-checkpointing: >-
    `{key}` is on together with FSDP's own activation checkpointing, so building the Trainer raises "can't both be set to
    True". Turn `{key}` off.
  only-model-sharded: >-
    Building the Trainer raises "save_only_model option is not compatible with FSDP state dict type
    'SHARDED_STATE_DICT'". Use FULL_STATE_DICT, or save the optimizer too.
  only-model-best: >-
    Under FSDP or DeepSpeed, building the Trainer raises "can't be used with `save_only_model` along with
    `load_best_model_at_end`". Turn one of them off.
  only-model-resume: >-
    Under FSDP, a checkpoint written with `{key}` cannot be resumed: the load raises FileNotFoundError on
    `pytorch_model_fsdp.bin`. Turn `{key}` off in a job that must resume.
  two-policies: >-
    {Who} raises "are mutually exclusive" when it has both a size threshold and layer classes. Keep one.
what: |
  Settings that are each valid, but refused together, also when one is in the launcher's config and the other in
  `TrainingArguments`: RAM-efficient loading without `sync_module_states`; the Trainer's `gradient_checkpointing` with
  FSDP's activation checkpointing; `save_only_model` with sharded checkpoints, `load_best_model_at_end` or a resume; FSDP
  with DeepSpeed; and the combinations that axolotl rejects.
why: |
  The two halves are often in different files, and one may be a default that nobody wrote. The job stops only after it
  has been scheduled, or when it tries to resume.
bad: |
  distributed_type: FSDP
  fsdp_config:
    fsdp_sync_module_states: false
good: |
  distributed_type: FSDP
  fsdp_config:
    fsdp_sync_module_states: true
fix: mixed
fix_safety: |
  Turning `sync_module_states` on, or the Trainer's checkpointing off, is safe, since the job could not start. It is
  unsafe when the finding rests on an assumption, or when it edits a script that may also run without that launcher
  config. The other conflicts need a choice, and have no fix.
when_to_ignore: |
  When the script is never started under the config that the finding names.
versions: The Trainer refuses `save_only_model` with sharded checkpoints from Transformers 4.50.
