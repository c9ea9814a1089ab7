why: The resumed run draws other random numbers.
fails: Tensor-likes are not close
ranks: 1
