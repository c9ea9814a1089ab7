why: FSDP1 cleans the keys of its state dict, but not the names of its parameters, so the filter keeps nothing.
fails: no trainable weight was saved
