why: Fabric's FSDP strategy takes one model for each checkpoint.
fails: Found multiple FSDP models
family: lightning
