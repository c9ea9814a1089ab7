why: The old checkpoint is gone before the new one is whole.
fails: for a while there was no checkpoint
fix: unsafe
slow_disk: true
