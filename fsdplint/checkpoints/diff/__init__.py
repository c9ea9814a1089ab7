"""`fsdplint diff`: compares what two checkpoints hold, whatever their formats and world sizes."""
