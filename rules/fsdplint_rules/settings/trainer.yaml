# The keywords of Transformers' `TrainingArguments`, with `fsdp_config` inline or from a JSON file.
# tables.py describes the columns.
who: "`TrainingArguments`"
library: transformers
section: fsdp_config
active:
  - {top.fsdp: {set: true}, xla: false}

keys:
  - {name: top.fsdp, type: words, values: &words [full_shard, shard_grad_op, no_shard, hybrid_shard, hybrid_shard_zero2, offload, auto_wrap], error: "ValueError: is not a valid FSDPOption", until: "5.10"}
  - {name: top.fsdp, type: words, values: *words, any_case: true, error: "ValueError: Unknown `fsdp` option", since: "5.10"}
  - {name: top.save_only_model, type: boolean, default: false, checked: false}
  - {name: top.load_best_model_at_end, type: boolean, default: false, checked: false}
  - {name: top.gradient_checkpointing, type: boolean, default: false, checked: false}
  - {name: top.activation_checkpointing, type: boolean, default: false, checked: false}

  - {name: version, type: choice, values: [1, 2], default: 1, since: "5.0", until: "5.10"}
  - {name: version, type: choice, values: [1, 2], default: 2, since: "5.10"}
  - {name: reshard_after_forward, type: boolean, default: true, checked: {version: 2}, since: "5.0"}
  - name: state_dict_type
    type: choice
    values: [FULL_STATE_DICT, LOCAL_STATE_DICT, SHARDED_STATE_DICT]
    any_case: true
    numbered: true
    default: FULL_STATE_DICT
    error: KeyError
    since: "5.10"
  - name: auto_wrap_policy
    type: choice
    values: [TRANSFORMER_BASED_WRAP, SIZE_BASED_WRAP, NO_WRAP]
    default: TRANSFORMER_BASED_WRAP
    error: "ValueError: `auto_wrap_policy` must be one of"
    since: "5.10"
  - {name: transformer_layer_cls_to_wrap, type: names, lists: true, until: "5.10"}
  - {name: transformer_layer_cls_to_wrap, type: names, lists: true, checked: {auto_wrap_policy: TRANSFORMER_BASED_WRAP}, since: "5.10"}
  - {name: min_num_params, type: integer, quoted: false, default: 0, error: TypeError, until: "5.10"}
  - name: min_num_params
    type: integer
    quoted: false
    default: 0
    checked: {auto_wrap_policy: SIZE_BASED_WRAP}
    error: "TypeError or ValueError"
    since: "5.10"
  - {name: cpu_offload, type: truth, default: false, since: "5.10"}
  - {name: cpu_ram_efficient_loading, type: boolean, default: false}
  - {name: activation_checkpointing, type: truth, default: false, until: "5.10"}
  - {name: activation_checkpointing, type: boolean, default: false, since: "5.10"}
  - {name: use_orig_params, type: boolean, default: true, checked: {version: 1}}
  - {name: sync_module_states, type: boolean, default: true, checked: {version: 1}}
  - {name: forward_prefetch, type: boolean, default: false, checked: {version: 1}}
  - name: backward_prefetch
    type: choice
    values: [BACKWARD_PRE, BACKWARD_POST, NO_PREFETCH]
    any_case: true
    numbered: true
    default: NO_PREFETCH
    used: {version: 1}
    checked: {version: 1}
    error: KeyError
  - {name: limit_all_gathers, type: boolean, default: true, checked: {version: 1}}
  - {name: xla, type: truth, default: false}
  - {name: xla_fsdp_v2, type: any}
  - {name: xla_fsdp_grad_ckpt, type: any}
  - {name: xla_fsdp_settings, type: any}

foreign:
  offload_params: cpu_offload
  backward_prefetch_policy: backward_prefetch
  transformer_cls_names_to_wrap: transformer_layer_cls_to_wrap
  sharding_strategy: null
  ignored_modules: null
  mixed_precision_policy: null
  activation_checkpointing_offload: null
harmless: {sharding_strategy: FULL_SHARD, activation_checkpointing_offload: false}

invalid:
  - at: reshard_after_forward
    when:
      version: 1
      reshard_after_forward: {not: [true, false, FULL_SHARD, SHARD_GRAD_OP, NO_SHARD, HYBRID_SHARD, HYBRID_SHARD_ZERO2, "2", "3", "4", "5"]}
    message: no-strategy
  - {at: state_dict_type, when: {version: 1, state_dict_type: LOCAL_STATE_DICT}, message: local, warning: true}

no_effect:
  - at: top.fsdp_config
    when: {top.fsdp: {set: false}, top.fsdp_config: {set: true}}
    message: trainer-off
    inactive: true
    warning: true
    since: "5.10"
  - at: top.fsdp
    when: {version: 2, top.fsdp: {word: [no_shard, hybrid_shard, hybrid_shard_zero2, FULL_SHARD, SHARD_GRAD_OP, NO_SHARD, HYBRID_SHARD, HYBRID_SHARD_ZERO2]}}
    message: word-under-2
    since: "5.10"
  - at: top.fsdp
    when: {version: 1, top.fsdp: {word: [shard_grad_op, no_shard, hybrid_shard, hybrid_shard_zero2]}, launcher.sharding_strategy: {written: false}}
    message: trainer-strategy-loses
    since: "5.0"
  - at: reshard_after_forward
    when: {version: 1, reshard_after_forward: [SHARD_GRAD_OP, NO_SHARD, HYBRID_SHARD, HYBRID_SHARD_ZERO2], launcher.sharding_strategy: {written: false}}
    message: trainer-strategy-loses
  - at: reshard_after_forward
    when: {version: 1, reshard_after_forward: [true, false]}
    message: boolean-under-1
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
  - {at: state_dict_type, when: {version: 2, state_dict_type: LOCAL_STATE_DICT}, message: local-under-2}
  - at: min_num_params
    when: {min_num_params: {set: true}, auto_wrap_policy: {written: false}, transformer_layer_cls_to_wrap: {set: false}}
    message: other-policy
    fix: {add: auto_wrap_policy, set: SIZE_BASED_WRAP}
    since: "5.10"
  - at: transformer_layer_cls_to_wrap
    when: {transformer_layer_cls_to_wrap: {set: true}, auto_wrap_policy: NO_WRAP}
    also: [auto_wrap_policy]
    message: no-policy
    since: "5.10"
  - at: min_num_params
    when: {min_num_params: {set: true}, auto_wrap_policy: NO_WRAP, transformer_layer_cls_to_wrap: {set: false}}
    also: [auto_wrap_policy]
    message: no-policy
    since: "5.10"
  - at: transformer_layer_cls_to_wrap
    when: {transformer_layer_cls_to_wrap: {set: true}, top.fsdp: {no_word: [auto_wrap]}, launcher.auto_wrap_policy: {written: false}}
    also: [top.fsdp]
    message: no-auto-wrap
    until: "5.10"
  - at: min_num_params
    when: {min_num_params: {set: true}, top.fsdp: {no_word: [auto_wrap]}, launcher.auto_wrap_policy: {written: false}}
    also: [top.fsdp]
    message: no-auto-wrap
    until: "5.10"
  - at: top.fsdp
    when: {state_dict_type: {written: false}, launcher.top.distributed_type: FSDP, launcher.state_dict_type: {written: true, not: [FULL_STATE_DICT]}}
    also: [launcher.state_dict_type]
    message: overrides-launcher
    warning: true
    since: "5.10"
  - at: top.fsdp
    when: {version: {written: false}, launcher.top.distributed_type: FSDP, launcher.version: {written: true, not: [2]}}
    also: [launcher.version]
    message: overrides-launcher
    warning: true
    since: "5.10"

conflicts:
  - at: top.deepspeed
    when: {top.deepspeed: {set: true}}
    also: [top.fsdp]
    message: refused
    quote: Using --fsdp xxx together with --deepspeed is not possible
  - &double
    at: top.gradient_checkpointing
    when: {top.gradient_checkpointing: true, top.activation_checkpointing: {written: false}, activation_checkpointing: true}
    also: [activation_checkpointing]
    message: double-checkpointing
    fix: {set: false, safe: true}
  - <<: *double
    at: top.activation_checkpointing
    when: {top.activation_checkpointing: true, activation_checkpointing: true}
  # The launcher's variable counts whether or not `fsdp=` is set.
  - &double-with-launcher
    <<: *double
    when:
      top.gradient_checkpointing: true
      top.activation_checkpointing: {written: false}
      activation_checkpointing: {written: false}
      launcher.top.distributed_type: FSDP
      launcher.activation_checkpointing: true
    also: [launcher.activation_checkpointing]
    inactive: true
  - <<: *double-with-launcher
    at: top.activation_checkpointing
    when:
      top.activation_checkpointing: true
      activation_checkpointing: {written: false}
      launcher.top.distributed_type: FSDP
      launcher.activation_checkpointing: true
  - at: top.save_only_model
    when: {top.save_only_model: true, state_dict_type: SHARDED_STATE_DICT}
    also: [state_dict_type]
    message: only-model-sharded
    since: "5.10"
  - &only-model
    at: top.save_only_model
    when:
      top.save_only_model: true
      top.fsdp: {set: false}
      launcher.top.distributed_type: FSDP
      launcher.state_dict_type: SHARDED_STATE_DICT
    also: [launcher.state_dict_type, launcher.version]
    message: only-model-sharded
    inactive: true
    since: "4.50"
  - <<: *only-model
    when: {top.save_only_model: true, launcher.top.distributed_type: FSDP, launcher.state_dict_type: SHARDED_STATE_DICT}
    until: "5.10"
  - &best
    at: top.save_only_model
    when: {top.save_only_model: true, top.load_best_model_at_end: true}
    also: [top.load_best_model_at_end, top.fsdp]
    message: only-model-best
  - <<: *best
    when: {top.save_only_model: true, top.load_best_model_at_end: true, launcher.top.distributed_type: [FSDP, DEEPSPEED]}
    also: [top.load_best_model_at_end, launcher.top.distributed_type]
    inactive: true
  - <<: *best
    when: {top.save_only_model: true, top.load_best_model_at_end: true, top.deepspeed: {set: true}}
    also: [top.load_best_model_at_end, top.deepspeed]
    inactive: true
  - &resume
    at: top.save_only_model
    when: {top.save_only_model: true, top.resume_from_checkpoint: {set: true}}
    also: [top.resume_from_checkpoint]
    message: only-model-resume
    warning: true
  - <<: *resume
    when: {top.save_only_model: true, top.resume_from_checkpoint: {set: true}, launcher.top.distributed_type: FSDP}
    inactive: true
  - at: sync_module_states
    when: {sync_module_states: false, cpu_ram_efficient_loading: true}
    also: [cpu_ram_efficient_loading]
    message: trainer-sync
    fix: {set: true, safe: true}
    until: "5.10"
  - at: min_num_params
    when: {min_num_params: {set: true}, transformer_layer_cls_to_wrap: {set: true}}
    also: [transformer_layer_cls_to_wrap]
    message: two-policies
    until: "5.10"
