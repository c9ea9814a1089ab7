from accelerate import Accelerator

assert Accelerator().state.fsdp_plugin.activation_checkpointing, "activation checkpointing is off"
