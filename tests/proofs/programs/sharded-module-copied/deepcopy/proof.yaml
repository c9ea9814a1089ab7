why: A sharded module cannot be copied.
fails: FSDP does not support deepcopy
