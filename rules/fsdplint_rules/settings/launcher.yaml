# `fsdp_config` of an Accelerate config file, and the `--fsdp_*` flags of `accelerate launch`.
# tables.py describes the columns.
who: Accelerate's launcher
library: accelerate
section: fsdp_config
strict_outside: true
active:
  - {top.distributed_type: FSDP}

keys:
  - {name: version, type: choice, values: [1, 2], default: 1, since: "1.6"}
  - name: sharding_strategy
    type: choice
    values: [FULL_SHARD, SHARD_GRAD_OP, NO_SHARD, HYBRID_SHARD, HYBRID_SHARD_ZERO2]
    any_case: true
    numbered: true
    default: FULL_SHARD
    checked: {version: 1}
    error: KeyError
  - {name: reshard_after_forward, type: boolean, default: true, checked: {version: 2}, since: "1.6"}
  - name: state_dict_type
    type: choice
    values: [FULL_STATE_DICT, LOCAL_STATE_DICT, SHARDED_STATE_DICT]
    any_case: true
    numbered: true
    default: FULL_STATE_DICT
    default_under_2: SHARDED_STATE_DICT
    error: KeyError
  - name: auto_wrap_policy
    type: choice
    values: [TRANSFORMER_BASED_WRAP, SIZE_BASED_WRAP, NO_WRAP]
    any_case: true
    default: NO_WRAP
    error: "ValueError: Invalid auto wrap policy"
  - {name: transformer_layer_cls_to_wrap, type: names, checked: {auto_wrap_policy: TRANSFORMER_BASED_WRAP}}
  - name: min_num_params
    type: integer
    default: 100000000
    checked: {auto_wrap_policy: SIZE_BASED_WRAP}
    error: "ValueError: invalid literal for int()"
  - &prefetch
    name: backward_prefetch
    type: choice
    values: [BACKWARD_PRE, BACKWARD_POST, NO_PREFETCH]
    any_case: true
    numbered: true
    default: NO_PREFETCH
    used: {version: 1}
    error: KeyError
    since: "0.26"
  - {<<: *prefetch, name: backward_prefetch_policy, since: "0", until: "1.0"}
  - {name: forward_prefetch, type: boolean, default: false, checked: {version: 1}}
  - {name: use_orig_params, type: boolean, default: true, checked: {version: 1}}
  - {name: sync_module_states, type: boolean, default: true, checked: {version: 1}}
  - {name: cpu_ram_efficient_loading, type: boolean, default: true}
  - {name: offload_params, type: boolean, default: false}
  - {name: activation_checkpointing, type: boolean, default: false, since: "0.31"}
  - {name: activation_checkpointing_offload, type: boolean, default: false, since: "1.15"}
  - {name: ignored_modules, type: pattern, flag: false, since: "1.10"}

# Names from other readers and older versions, with the key that does their job here.
foreign:
  backward_prefetch_policy: backward_prefetch
  cpu_offload: offload_params
  transformer_cls_names_to_wrap: transformer_layer_cls_to_wrap
  limit_all_gathers: null
  mixed_precision_policy: null
harmless: {limit_all_gathers: true}

invalid:
  - at: top.distributed_type
    when: {top.distributed_type: {matches: (?i)^fsdp, not: [FSDP]}}
    message: backend
    inactive: true
  - {at: state_dict_type, when: {version: 1, state_dict_type: LOCAL_STATE_DICT}, message: local, warning: true}
  - {at: auto_wrap_policy, when: {version: 2, auto_wrap_policy: SIZE_BASED_WRAP}, message: size-under-2, warning: true}

no_effect:
  - at: top.fsdp_config
    when: {top.distributed_type: {matches: ^(NO$|MULTI_|DEEPSPEED)}, top.fsdp_config: {set: true}}
    also: [top.distributed_type]
    message: launcher-off
    inactive: true
    warning: true
  - at: reshard_after_forward
    when: {version: 2, reshard_after_forward: FULL_SHARD}
    message: strategy-under-2
    fix: {set: true, safe: true}
  - at: reshard_after_forward
    when: {version: 2, reshard_after_forward: SHARD_GRAD_OP}
    message: strategy-under-2
    fix: {set: false, safe: true}
  - at: reshard_after_forward
    when: {version: 2, reshard_after_forward: [NO_SHARD, HYBRID_SHARD, HYBRID_SHARD_ZERO2]}
    message: strategy-under-2
  - at: sharding_strategy
    when: {version: 2, sharding_strategy: SHARD_GRAD_OP, reshard_after_forward: {written: false}}
    message: ignored-under-2
    fix: {rename: reshard_after_forward, set: false}
  - at: sharding_strategy
    when: {version: 2, sharding_strategy: SHARD_GRAD_OP, reshard_after_forward: true}
    message: ignored-under-2
  - at: sharding_strategy
    when: {version: 2, sharding_strategy: [NO_SHARD, HYBRID_SHARD, HYBRID_SHARD_ZERO2]}
    message: ignored-under-2
  - {at: state_dict_type, when: {version: 2, state_dict_type: LOCAL_STATE_DICT}, message: local-under-2}
  - at: reshard_after_forward
    when:
      version: 1
      reshard_after_forward: [SHARD_GRAD_OP, NO_SHARD, HYBRID_SHARD, HYBRID_SHARD_ZERO2]
      sharding_strategy: {written: false}
    message: strategy-loses
    fix: {rename: sharding_strategy}
  - at: reshard_after_forward
    when: {version: 1, reshard_after_forward: false, sharding_strategy: {written: false}}
    message: strategy-loses
    fix: {rename: sharding_strategy, set: SHARD_GRAD_OP}
  - at: activation_checkpointing_offload
    when: {version: 1, activation_checkpointing_offload: true}
    message: needs-2
  - at: transformer_layer_cls_to_wrap
    when: {transformer_layer_cls_to_wrap: {set: true}, auto_wrap_policy: {written: false}}
    message: no-policy
    fix: {add: auto_wrap_policy, set: TRANSFORMER_BASED_WRAP}
  - at: min_num_params
    when: {min_num_params: {set: true}, auto_wrap_policy: {written: false}, transformer_layer_cls_to_wrap: {set: false}}
    message: no-policy
    fix: {add: auto_wrap_policy, set: SIZE_BASED_WRAP}
  - at: transformer_layer_cls_to_wrap
    when: {transformer_layer_cls_to_wrap: {set: true}, auto_wrap_policy: NO_WRAP}
    also: [auto_wrap_policy]
    message: no-policy
  - at: min_num_params
    when: {min_num_params: {set: true}, auto_wrap_policy: NO_WRAP, transformer_layer_cls_to_wrap: {set: false}}
    also: [auto_wrap_policy]
    message: no-policy

conflicts:
  # The launcher tests these two for truth, so the text "false" passes as true.
  - at: sync_module_states
    when: {sync_module_states: {truthy: false}, cpu_ram_efficient_loading: {truthy: true}}
    also: [cpu_ram_efficient_loading]
    message: launcher-sync
    fix: {set: true, safe: true}
  - at: activation_checkpointing_offload
    when: {version: 2, activation_checkpointing_offload: true, activation_checkpointing: false}
    also: [activation_checkpointing]
    message: offload-alone
