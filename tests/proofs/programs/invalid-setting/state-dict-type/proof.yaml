why: The value names no state dict type.
fails: "KeyError: 'SHARDED'"
fix: unsafe
family: accelerate
config: accelerate.yaml
