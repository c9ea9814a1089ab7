why: Weights that only rank 0 loads must be sent to the others.
fails: set `--fsdp_sync_module_states` to `True`
fix: safe
family: accelerate
config: accelerate.yaml
