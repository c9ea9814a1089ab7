why: LoRA freezes the base weights next to its adapters.
fails: Must flatten tensors with uniform `requires_grad`
family: accelerate
config: accelerate.yaml
