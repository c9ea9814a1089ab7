why: With no policy, the class to wrap is never looked at.
fails: the model is a single unit
fix: unsafe
family: accelerate
config: accelerate.yaml
