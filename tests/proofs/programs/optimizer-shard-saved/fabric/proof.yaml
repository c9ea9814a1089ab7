why: Fabric cannot tell that a plain dict is sharded, and keeps rank 0's moments alone.
fails: the moments differ|Missing key
fix: safe
family: lightning
