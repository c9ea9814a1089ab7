why: LoRA freezes the base weights next to its adapters.
fails: Must flatten tensors with uniform `requires_grad`
fix: unsafe
family: accelerate
config: accelerate.yaml
