"""`fsdplint inspect` and `diff`: read checkpoints without torch, and run none of their pickled code."""
