why: The average is saved and never read, so it starts over.
fails: Tensor-likes are not close
fix: unsafe
ranks: 1
