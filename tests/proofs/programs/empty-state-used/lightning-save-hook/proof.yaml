why: The hook runs on all ranks, but only rank 0's checkpoint holds weights.
fails: "KeyError: 'lookup'"
fix: safe
family: lightning
