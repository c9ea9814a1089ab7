why: A state dict shares memory with the model, so the best weights turn into the last.
fails: these are not the best weights
fix: safe
ranks: 1
