why: The Trainer cannot save the model alone in sharded form.
fails: save_only_model option is not compatible
family: accelerate
config: accelerate.yaml
