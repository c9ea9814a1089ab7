why: The dict is built before training and read during it, so the fix must take the state at the save.
fails: Can't pickle .*FabricSGD
fix: safe
family: lightning
ranks: 1
