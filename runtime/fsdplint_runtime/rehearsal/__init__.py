"""The part of `fsdplint rehearse` that runs inside each Python process of the job."""
