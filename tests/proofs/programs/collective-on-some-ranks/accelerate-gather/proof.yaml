why: The gather must leave the guard and the write must not, as other ranks get an empty dict.
hangs: accelerator.get_state_dict(
fix: safe
family: accelerate
config: fsdp1.yaml
