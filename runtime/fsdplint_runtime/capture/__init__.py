"""Takes a snapshot of a state: a tree of plain data, with each tensor as the parts that a rank holds."""
