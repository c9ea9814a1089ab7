why: With flat parameters, Accelerate does not point the optimizer at the new ones.
fails: the weights did not change
fix: safe
family: accelerate
config: accelerate.yaml
