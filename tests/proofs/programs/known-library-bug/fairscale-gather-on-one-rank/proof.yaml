why: On one rank fairscale does not shard, and its gather looks for a buffer that was never made.
fails: no attribute '_full_param_padded'
family: fairscale
ranks: 1
pinned: torch-2.0
