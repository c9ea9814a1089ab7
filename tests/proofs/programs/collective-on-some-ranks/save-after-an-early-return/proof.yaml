why: The save lies behind an early return, and behind work that only rank 0 should do.
hangs: dcp.save(
fix: unsafe
