why: Accelerate pairs the first optimizer with the first model when it saves.
fails: KeyError
family: accelerate
config: fsdp2.yaml
