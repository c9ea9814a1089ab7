"""Takes a snapshot of a state: a tree of plain data, in which each tensor is described by the parts that a rank holds."""
