why: As text, 9 comes after 10.
fails: the newest is taken to be of step 9
fix: unsafe
ranks: 1
