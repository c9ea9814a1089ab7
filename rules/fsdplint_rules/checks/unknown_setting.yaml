code: FSDP501
name: unknown-setting
summary: A key of `fsdp_config` is not one that its reader knows.
runs: [static]
language: yaml
messages:
  dropped: >-
    {Who} does not know `{key}` and drops it without a word, so the job trains as if it were not there. {advice}
  too-new: >-
    {Who} reads `{key}` only from {library} {since}. The version in use drops it without a word, so the job trains as
    if it were not there. Upgrade, or remove the key.
  flag: >-
    `accelerate launch` has no flag `--{key}`, and stops at once with "unrecognized arguments". {advice}
  outside: >-
    `{key}` belongs inside `{section}`. Beside it, the launcher stops at once with "had unknown keys".
what: |
  A key in the `fsdp_config` of an Accelerate config, of `TrainingArguments` (inline or in a JSON file) or of an axolotl
  recipe that this reader does not know, and an unknown `--fsdp_*` flag of `accelerate launch`. The finding names the
  nearest known key. Without one it is a warning, since your own code may read the key.

  The `fsdp_` prefix is optional. An old spelling beside the new one is not reported, nor is a dropped key that asks for
  what happens anyway.
why: |
  The three readers have different names for the same options, and each ignores the keys of the others. A job that asks
  for activation checkpointing or CPU offload under the wrong name starts normally and runs without it.
bad: |
  distributed_type: FSDP
  fsdp_config:
    fsdp_activation_checkpoint: true
good: |
  distributed_type: FSDP
  fsdp_config:
    fsdp_activation_checkpointing: true
fix: unsafe
fix_safety: |
  The key is renamed. That turns on an option that was dead, which changes the job's speed and memory use.
when_to_ignore: |
  When your own code reads the key from `fsdp_config`.
versions: |
  Keys are those of the declared Accelerate, Transformers or axolotl, and else of the current ones.
  `fsdp_backward_prefetch_policy` was read before Accelerate 1.0. Recipes for axolotl before 0.13 are not checked.
