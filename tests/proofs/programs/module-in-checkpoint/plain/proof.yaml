why: A pickled module is refused by the default load.
fails: Weights only load failed
fix: safe
ranks: 1
