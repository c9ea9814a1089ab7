why: Each rank writes its own shard to the same file, and one survives.
fails: the weights differ
