hints: [distributed, dist, FSDP, FullyShardedDataParallel, parallel, fully_shard, full_tensor]
aliases:
  torch.distributed.distributed_c10d: torch.distributed
  torch.distributed.fsdp.fully_sharded_data_parallel: torch.distributed.fsdp
  torch.distributed.fsdp.api: torch.distributed.fsdp
  torch.distributed.fsdp._fully_shard: torch.distributed.fsdp
  torch.distributed._composable.fsdp: torch.distributed.fsdp
  torch.distributed._composable.fully_shard: torch.distributed.fsdp.fully_shard
  torch.distributed._shard.checkpoint: torch.distributed.checkpoint
  torch.distributed._tensor: torch.distributed.tensor
  torch.distributed.checkpoint.state_dict_saver: torch.distributed.checkpoint
  torch.distributed.checkpoint.state_dict_loader: torch.distributed.checkpoint
  torch.distributed.checkpoint.filesystem: torch.distributed.checkpoint
  torch.nn.parallel.distributed: torch.nn.parallel
names:
  torch.distributed.is_initialized is_available: {effect: constant, value: true}
  torch.distributed.get_rank: {effect: rank, args: {group: "0:group"}}
  torch.distributed.get_node_local_rank: {effect: rank, scope: local}
  torch.distributed.get_world_size: {effect: world_size, args: {group: "0:group"}}
  torch.distributed.group.WORLD: {effect: constant, value: null, attribute: true}
  torch.distributed.new_group: {effect: group}
  torch.distributed.init_process_group: {effect: collective, op: start}
  torch.distributed.destroy_process_group: {effect: shutdown}
  torch.distributed.barrier monitored_barrier: {effect: collective, op: barrier, args: {group: "0:group"}}
  torch.distributed.all_reduce: {effect: collective, op: all_reduce, args: {shared: "0:tensor", group: "2:group"}}
  torch.distributed.broadcast: {effect: collective, op: broadcast, args: {shared: "0:tensor", group: "2:group"}}
  torch.distributed.broadcast_object_list: {effect: collective, op: broadcast, args: {shared: "0:object_list", group: "2:group"}}
  torch.distributed.all_gather all_gather_object all_gather_into_tensor:
    {effect: collective, op: all_gather, args: {shared: "0:tensor_list|object_list|output_tensor", group: "2:group"}}
  torch.distributed.gather gather_object: {effect: collective, op: gather, args: {group: "3:group"}}
  torch.distributed.reduce: {effect: collective, op: reduce, args: {group: "3:group"}}
  torch.distributed.scatter scatter_object_list:
    {effect: collective, op: scatter, args: {shared: "0:tensor|scatter_object_output_list", group: "3:group"}}
  torch.distributed.reduce_scatter reduce_scatter_tensor: {effect: collective, op: reduce_scatter, args: {group: "3:group"}}
  torch.distributed.all_to_all: {effect: collective, op: all_to_all, args: {group: "2:group"}}
  torch.distributed.all_to_all_single: {effect: collective, op: all_to_all, args: {group: "4:group"}}
  torch.distributed.tensor.DTensor: {effect: new}
  torch.distributed.tensor.DTensor.full_tensor: {effect: collective, op: full_tensor, anywhere: true}
  torch.distributed.optim.ZeroRedundancyOptimizer: {effect: optimizer, sharded: true, bases: [torch.optim.Optimizer]}
  torch.distributed.optim.ZeroRedundancyOptimizer.consolidate_state_dict: {effect: collective, op: consolidate, anywhere: true}

