from accelerate import Accelerator

assert Accelerator().state.fsdp_plugin.state_dict_type.name == "SHARDED_STATE_DICT"
