why: Both ranks see no folder, and both create it.
fails: FileExistsError.*out
slow_disk: true
