"""The driver of `fsdplint rehearse`. It starts the job, and compares what its ranks report. It imports no torch."""
