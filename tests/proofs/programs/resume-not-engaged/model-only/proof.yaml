why: The resumed run has empty moments, and its schedule starts over.
fails: Tensor-likes are not close
fix: unsafe
family: accelerate
ranks: 1
