why: The Trainer never reads the path from its arguments.
fails: it started over
fix: unsafe
family: accelerate
ranks: 1
