why: Under FSDP1, the launcher's default strategy wins over this key.
fails: the strategy is FULL_SHARD
fix: unsafe
family: accelerate
config: accelerate.yaml
