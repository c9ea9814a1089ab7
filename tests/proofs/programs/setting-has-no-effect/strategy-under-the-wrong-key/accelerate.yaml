compute_environment: LOCAL_MACHINE
distributed_type: FSDP
num_processes: 2
fsdp_config:
  fsdp_version: 1
  fsdp_cpu_ram_efficient_loading: false
  fsdp_reshard_after_forward: SHARD_GRAD_OP  #-
  #+ fsdp_sharding_strategy: SHARD_GRAD_OP
