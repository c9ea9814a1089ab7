why: Under FSDP, Accelerate gives its save hooks an empty list of weights.
fails: pop from empty list
fix: safe
family: accelerate
config: fsdp2.yaml
