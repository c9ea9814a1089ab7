from accelerate import Accelerator

assert Accelerator().state.fsdp_plugin.sync_module_states
