why: An FSDP2 module has a class that pickle cannot find.
fails: Can't pickle .*FSDPSequential
fix: unsafe
