why: With `cpu_offload`, only rank 0 gets the weights.
fails: Missing key
