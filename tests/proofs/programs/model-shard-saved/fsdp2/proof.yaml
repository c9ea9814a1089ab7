why: Rank 0 writes its half of each tensor, and every rank resumes with that half.
fails: the weights differ
fix: unsafe
