why: The resume reads a key that the save does not write.
fails: "KeyError: 'optim'"
ranks: 1
