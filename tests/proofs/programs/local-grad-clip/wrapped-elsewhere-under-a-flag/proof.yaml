why: Another file wraps the model under a flag. The stock function stays right in that flag's other branch.
fails: the norm is that of one shard
fix: safe
