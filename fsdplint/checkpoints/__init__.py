"""`fsdplint inspect`: reads checkpoints without torch, runs none of their pickled code, and judges them."""
