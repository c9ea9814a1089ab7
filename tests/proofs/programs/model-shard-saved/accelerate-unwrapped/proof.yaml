why: The unwrapped model holds flat slices.
fails: size mismatch
fix: safe
family: accelerate
config: fsdp1.yaml
