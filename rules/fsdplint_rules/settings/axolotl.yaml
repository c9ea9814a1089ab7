# An axolotl recipe. Read from the schema and validators of axolotl 0.19; earlier releases had no schema for this block.
# tables.py describes the columns.
who: axolotl
library: axolotl
since: "0.13"
section: fsdp_config
active:
  - {top.fsdp_config: {set: true}}
  - {top.fsdp: {set: true}}

keys:
  - {name: version, type: choice, values: [1, 2], default: 1, outside: fsdp_version}
  - {name: activation_checkpointing, type: boolean, default: false, error: &schema a validation error}
  - {name: offload_params, type: boolean, default: false, error: *schema}
  - {name: sync_module_states, type: boolean, default: false, error: *schema}
  - {name: cpu_ram_efficient_loading, type: boolean, default: false, error: *schema}
  - {name: cpu_offload_pin_memory, type: boolean, default: true, error: *schema}
  - {name: use_orig_params, type: boolean, default: false, error: *schema}
  - {name: state_dict_type, type: choice, values: &layouts [FULL_STATE_DICT, LOCAL_STATE_DICT, SHARDED_STATE_DICT], error: *schema}
  - {name: final_state_dict_type, type: choice, values: *layouts, error: *schema}
  - {name: auto_wrap_policy, type: choice, values: [TRANSFORMER_BASED_WRAP, SIZE_BASED_WRAP], error: *schema}
  - {name: transformer_layer_cls_to_wrap, type: names, error: *schema}
  - {name: min_num_params, type: integer, floats: true, error: *schema}
  - {name: reshard_after_forward, type: boolean, error: *schema}
  - {name: mixed_precision_policy, type: any}

foreign:
  cpu_offload: offload_params
  transformer_cls_names_to_wrap: transformer_layer_cls_to_wrap
  sharding_strategy: null
  backward_prefetch: null
  backward_prefetch_policy: null
  forward_prefetch: null
  limit_all_gathers: null
harmless: {sharding_strategy: FULL_SHARD, limit_all_gathers: true, forward_prefetch: false}

no_effect:
  - {at: state_dict_type, when: {version: 2, state_dict_type: LOCAL_STATE_DICT}, message: local-under-2}
  - {at: cpu_offload_pin_memory, when: {version: 1, cpu_offload_pin_memory: false}, message: needs-2}

conflicts:
  - at: auto_wrap_policy
    when: {auto_wrap_policy: SIZE_BASED_WRAP, min_num_params: {written: false}}
    message: refused
    quote: fsdp_config.min_num_params is required when auto_wrap_policy is SIZE_BASED_WRAP
  - at: cpu_offload_pin_memory
    when: {version: 2, cpu_offload_pin_memory: false, offload_params: false}
    also: [offload_params]
    message: refused
    quote: disabling cpu_offload_pin_memory requires enabling offload_params
  - at: top.deepspeed
    when: {top.deepspeed: {set: true}, top.fsdp: {set: true}}
    also: [top.fsdp]
    message: refused
    quote: deepspeed and fsdp cannot be used together
  - {at: top.relora, when: {top.relora: true}, also: [top.fsdp_config], message: refused, quote: fsdp not supported with ReLoRA}
  - at: top.optimizer
    when: {version: 2, top.fsdp_config: {set: true}, top.optimizer: [adamw_8bit, adamw_bnb_8bit]}
    also: [version]
    message: refused
    quote: FSDP2 not compatible with this optimizer, use `adamw_torch_8bit` instead
  - at: top.optimizer
    when: {version: 1, top.optimizer: {matches: 8bit}, offload_params: true}
    also: [offload_params]
    message: refused
    quote: FSDP Offload not compatible with this optimizer
  - at: top.optimizer
    when: {version: 1, top.optimizer: {matches: ^(muon$|flash_)}}
    also: [version, top.fsdp_config]
    message: refused
    quote: "optimizer is only compatible with FSDP2. Set fsdp_version: 2"
  - at: cpu_ram_efficient_loading
    when: {version: 2, cpu_ram_efficient_loading: true, top.load_in_4bit: true}
    also: [top.load_in_4bit]
    message: refused
    quote: FSDP2 does not support `cpu_ram_efficient_loading` with load_in_4bit
    since: "0.19"
