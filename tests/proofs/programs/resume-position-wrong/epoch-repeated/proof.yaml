why: The resumed run trains the saved epoch a second time.
fails: Tensor-likes are not close
fix: unsafe
ranks: 1
