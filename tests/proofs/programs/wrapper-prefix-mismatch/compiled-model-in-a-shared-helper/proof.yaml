why: The helper saves whatever it gets, and a compiled model's keys start with `_orig_mod.`.
fails: Unexpected key.*_orig_mod
fix: unsafe
ranks: 1
