why: Each rank names the folder by its own clock, so the shards are scattered.
fails: CheckpointException
