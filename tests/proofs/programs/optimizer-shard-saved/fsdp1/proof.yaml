why: Rank 1 resumes with rank 0's moments.
fails: the moments differ
