why: The first epoch of the resumed run counts as the best, and replaces a better checkpoint.
fails: the best checkpoint is of epoch 2
ranks: 1
