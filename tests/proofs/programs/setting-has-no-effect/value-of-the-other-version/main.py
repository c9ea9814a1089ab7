from accelerate import Accelerator

assert Accelerator().state.fsdp_plugin.reshard_after_forward
