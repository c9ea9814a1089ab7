why: An unpickled optimizer holds copies of the parameters, so the resumed model never changes.
fails: the resumed run differs
fix: unsafe
ranks: 1
