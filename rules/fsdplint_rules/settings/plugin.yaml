# The keywords of Accelerate's `FullyShardedDataParallelPlugin`. Python itself refuses an unknown one.
# tables.py describes the columns.
who: "`FullyShardedDataParallelPlugin`"
library: accelerate

keys:
  # Left out, the version comes from the launcher, so it has no default here.
  - {name: version, type: choice, values: [1, 2]}
  - name: sharding_strategy
    type: choice
    values: [FULL_SHARD, SHARD_GRAD_OP, NO_SHARD, HYBRID_SHARD, HYBRID_SHARD_ZERO2]
    any_case: true
    numbered: true
    checked: {version: 1}
    error: KeyError
  - {name: reshard_after_forward, type: boolean, checked: {version: 2}}
  - name: state_dict_type
    type: choice
    values: [FULL_STATE_DICT, LOCAL_STATE_DICT, SHARDED_STATE_DICT]
    any_case: true
    numbered: true
    error: KeyError
  - name: auto_wrap_policy
    type: choice
    values: [TRANSFORMER_BASED_WRAP, SIZE_BASED_WRAP, NO_WRAP]
    any_case: true
    error: "ValueError: Invalid auto wrap policy"
  - name: backward_prefetch
    type: choice
    values: [BACKWARD_PRE, BACKWARD_POST, NO_PREFETCH]
    any_case: true
    numbered: true
    error: KeyError
  - {name: transformer_cls_names_to_wrap, type: names, lists: true, checked: {auto_wrap_policy: TRANSFORMER_BASED_WRAP}}
  - name: min_num_params
    type: integer
    quoted: false
    checked: {auto_wrap_policy: SIZE_BASED_WRAP}
    error: "ValueError: `min_num_params` must be an integer"
  - {name: forward_prefetch, type: truth}
  - {name: use_orig_params, type: truth}
  - {name: cpu_ram_efficient_loading, type: truth}
  - {name: activation_checkpointing, type: truth}
  - {name: activation_checkpointing_offload, type: truth}

invalid:
  - at: reshard_after_forward
    when:
      version: 1
      reshard_after_forward: {not: [true, false, FULL_SHARD, SHARD_GRAD_OP, NO_SHARD, HYBRID_SHARD, HYBRID_SHARD_ZERO2, "2", "3", "4", "5"]}
    message: no-strategy

no_effect:
  - {at: sharding_strategy, when: {version: 2, reshard_after_forward: {written: false}}, message: plugin-strategy-under-2}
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
  - {at: reshard_after_forward, when: {version: 1, reshard_after_forward: [true, false]}, message: boolean-under-1}
  - at: reshard_after_forward
    when:
      version: 1
      reshard_after_forward: [SHARD_GRAD_OP, NO_SHARD, HYBRID_SHARD, HYBRID_SHARD_ZERO2]
      sharding_strategy: {written: false}
      launcher.sharding_strategy: {written: false}
    message: strategy-loses
  - {at: forward_prefetch, when: {version: 2, forward_prefetch: [true, false]}, message: refused-under-2}
  - {at: state_dict_type, when: {version: 2, state_dict_type: LOCAL_STATE_DICT}, message: local-under-2}
  - {at: activation_checkpointing_offload, when: {version: 1, activation_checkpointing_offload: true}, message: needs-2}

conflicts:
  - at: activation_checkpointing_offload
    when:
      version: 2
      activation_checkpointing_offload: true
      activation_checkpointing: {set: false}
      launcher.activation_checkpointing: false
    also: [activation_checkpointing]
    message: offload-alone
