why: The bare model is left with flat slices.
fails: "'weight' must be 2-D"
fix: safe
family: accelerate
config: fsdp1.yaml
