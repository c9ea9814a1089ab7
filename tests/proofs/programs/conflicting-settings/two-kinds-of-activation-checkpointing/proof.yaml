why: The Trainer refuses its own activation checkpointing next to FSDP's.
fails: can't both be set to True
fix: unsafe
family: accelerate
config: accelerate.yaml
