why: An FSDP1 module cannot be pickled, and its state must be gathered outside the rank test.
fails: cannot pickle 'module' object
fix: unsafe
