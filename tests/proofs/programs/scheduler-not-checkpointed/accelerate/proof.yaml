why: Accelerate saves only what was prepared or registered.
fails: the schedule restarted
fix: unsafe
family: accelerate
config: fsdp2.yaml
