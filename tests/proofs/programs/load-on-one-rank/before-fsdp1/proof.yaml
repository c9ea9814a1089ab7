why: Rank 1's shard keeps its random values.
fails: the weights differ
fix: unsafe
