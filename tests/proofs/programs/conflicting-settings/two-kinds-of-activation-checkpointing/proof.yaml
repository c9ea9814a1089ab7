why: The Trainer refuses its own activation checkpointing next to FSDP's.
fails: can't both be set to True
fix: safe
family: accelerate
config: accelerate.yaml
