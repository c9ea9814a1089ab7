why: The model makes its own optimizer, before it is sharded.
fails: the weights did not change
fix: unsafe
