why: An FSDP1 state dict is a copy, so every checkpoint holds the first weights.
fails: the checkpoint is stale
fix: unsafe
