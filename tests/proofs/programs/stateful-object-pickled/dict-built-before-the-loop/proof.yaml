why: The default load refuses the scheduler. Its state must be taken at each save, not where the dict is built.
fails: Weights only load failed
fix: safe
ranks: 1
