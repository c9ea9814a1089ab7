why: The optimizer holds parameters that FSDP1 has replaced by a flat one.
fails: the weights did not change
fix: safe
