why: The same holds for fairscale's policy.
fails: the table is a slice
family: fairscale
pinned: torch-2.0
