why: Under FSDP, `save_state` gathers.
hangs: accelerator.save_state(
fix: safe
family: accelerate
config: fsdp1.yaml
