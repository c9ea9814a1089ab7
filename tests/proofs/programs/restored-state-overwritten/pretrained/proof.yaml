why: The resumed run goes on from the pretrained weights.
fails: Tensor-likes are not close
ranks: 1
