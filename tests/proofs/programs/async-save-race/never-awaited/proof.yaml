why: The checkpoint is read before the background save has finished.
fails: the checkpoint is incomplete
fix: unsafe
slow_disk: true
