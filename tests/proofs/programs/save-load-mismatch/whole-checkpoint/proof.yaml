why: No key matches, and the lenient load restores nothing.
fails: Tensor-likes are not close
ranks: 1
