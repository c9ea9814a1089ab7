why: The hook runs after the Trainer has restored the weights.
fails: Tensor-likes are not close
family: lightning
ranks: 1
