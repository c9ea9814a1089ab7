why: Only `forward` makes the wrapper gather, so `generate` meets flat weights.
fails: "'weight' must be 2-D"
fix: unsafe
family: accelerate
config: fsdp1.yaml
