compute_environment: LOCAL_MACHINE
distributed_type: FSDP
num_processes: 2
fsdp_config:
  fsdp_version: 1
  fsdp_sharding_strategy: FULL_SHARD
  fsdp_use_orig_params: true
  fsdp_cpu_ram_efficient_loading: false
  fsdp_auto_wrap_policy: SIZE_BASED_WRAP  #-
  fsdp_min_num_params: 1000  #-
  #+ fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP
