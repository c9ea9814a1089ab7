why: Each node has a local rank 0, and they share the disk.
fails: FileNotFoundError.*last.tmp
nodes: 2
