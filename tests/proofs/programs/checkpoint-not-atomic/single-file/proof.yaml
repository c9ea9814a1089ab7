why: A write that is cut short leaves no checkpoint. A limit on file sizes stands in for the kill.
fails: PytorchStreamReader failed|Invalid argument
fix: unsafe
ranks: 1
