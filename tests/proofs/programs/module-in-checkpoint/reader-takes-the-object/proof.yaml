why: The default load refuses the module, and a reader that expects the object must change with the save.
fails: Weights only load failed
fix: unsafe
ranks: 1
