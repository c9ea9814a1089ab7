why: The factory reads the parameters before `fully_shard` replaces them.
fails: the weights did not change
fix: unsafe
