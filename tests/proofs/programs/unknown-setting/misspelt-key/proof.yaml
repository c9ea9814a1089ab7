why: The launcher drops a key that it does not know.
fails: activation checkpointing is off
fix: unsafe
family: accelerate
config: accelerate.yaml
