why: Under FSDP2 this key takes a truth value.
fails: invalid truth value full_shard
fix: safe
family: accelerate
config: accelerate.yaml
