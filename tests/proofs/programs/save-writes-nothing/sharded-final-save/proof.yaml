why: With sharded state dicts, `Trainer.save_model` returns without writing weights.
fails: no model was written
fix: unsafe
family: accelerate
config: accelerate.yaml
