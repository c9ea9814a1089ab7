why: Accelerate loads into what has been prepared, which is nothing yet.
fails: the resumed run differs
fix: safe
family: accelerate
config: fsdp2.yaml
