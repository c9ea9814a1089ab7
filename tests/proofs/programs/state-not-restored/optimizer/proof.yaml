why: The moments are saved and never read, so the resumed run takes other steps.
fails: Tensor-likes are not close
fix: unsafe
ranks: 1
