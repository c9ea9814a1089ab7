why: The value names no state dict type.
fails: "KeyError: 'SHARDED'"
fix: safe
family: accelerate
config: accelerate.yaml
