why: Each rank clips by the norm of its own shard.
fails: the norm is that of one shard
fix: safe
