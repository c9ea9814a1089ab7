why: Under FSDP2, Accelerate must get a model and its optimizer in one call.
fails: must be passed together
fix: safe
family: accelerate
config: fsdp2.yaml
