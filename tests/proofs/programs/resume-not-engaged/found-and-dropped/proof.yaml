why: The second start trains from step 0, and writes over the checkpoints of the first.
fails: it started over
fix: unsafe
family: accelerate
ranks: 1
