why: Without a gathered state dict, `save_pretrained` writes flat slices.
fails: (?i)mismatch
fix: unsafe
family: accelerate
config: fsdp1.yaml
