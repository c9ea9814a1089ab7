why: A load into `.module` suits DDP, but under FSDP1 it finds only a flat parameter.
fails: Missing key.*_flat_param
fix: unsafe
