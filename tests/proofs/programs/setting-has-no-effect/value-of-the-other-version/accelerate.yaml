compute_environment: LOCAL_MACHINE
distributed_type: FSDP
num_processes: 2
fsdp_config:
  fsdp_version: 2
  fsdp_reshard_after_forward: FULL_SHARD  #-
  #+ fsdp_reshard_after_forward: true
