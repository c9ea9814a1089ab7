why: The shortened loader passes over its first batches each time.
fails: 4 batches
family: accelerate
ranks: 1
