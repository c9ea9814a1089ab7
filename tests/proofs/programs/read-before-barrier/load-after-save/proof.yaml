why: Rank 1 reads while rank 0 is still to write.
fails: FileNotFoundError.*last.pt
fix: safe
slow_disk: true
