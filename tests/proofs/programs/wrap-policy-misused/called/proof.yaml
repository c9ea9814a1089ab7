why: The policy is called where FSDP1 should be given it.
fails: missing 3 required positional arguments
fix: safe
