hints: [distributed, dist, FSDP, FullyShardedDataParallel, parallel, fully_shard, full_tensor]
aliases:
  torch.distributed.distributed_c10d: torch.distributed
  torch.distributed.fsdp.fully_sharded_data_parallel: torch.distributed.fsdp
  torch.distributed.fsdp.api: torch.distributed.fsdp
  torch.distributed.fsdp._fully_shard: torch.distributed.fsdp
  torch.distributed._composable.fsdp: torch.distributed.fsdp
  torch.distributed._composable.fully_shard: torch.distributed.fsdp.fully_shard
  torch.distributed._shard.checkpoint: torch.distributed.checkpoint
  torch.distributed.device_mesh.DeviceMesh: torch.distributed.DeviceMesh
  torch.distributed.device_mesh.init_device_mesh: torch.distributed.init_device_mesh
  torch.distributed.tensor.DeviceMesh: torch.distributed.DeviceMesh
  torch.distributed.tensor.init_device_mesh: torch.distributed.init_device_mesh
  torch.distributed._tensor: torch.distributed.tensor
  torch.distributed.checkpoint.state_dict_saver: torch.distributed.checkpoint
  torch.distributed.checkpoint.state_dict_loader: torch.distributed.checkpoint
  torch.distributed.checkpoint.filesystem: torch.distributed.checkpoint
  torch.distributed.nn.all_gather: torch.distributed.nn.functional.all_gather
  torch.distributed.nn.all_reduce: torch.distributed.nn.functional.all_reduce
  torch.nn.parallel.distributed: torch.nn.parallel
names:
  torch.distributed.is_available: {effect: constant, value: true}
  torch.distributed.is_initialized: {effect: initialized}
  torch.distributed.get_rank: {effect: rank, args: {group: "0:group"}}
  torch.distributed.get_node_local_rank: {effect: rank, scope: local}
  torch.distributed.get_world_size: {effect: world_size, args: {group: "0:group"}}
  torch.distributed.group.WORLD: {effect: default_group, attribute: true}
  torch.distributed.new_group: {effect: group}
  torch.distributed.ProcessGroup: {effect: new}
  torch.distributed.ProcessGroup.rank: {effect: rank, args: {group: self}}
  torch.distributed.ProcessGroup.size: {effect: world_size, args: {group: self}}
  torch.distributed.ProcessGroup.barrier: {effect: collective, op: barrier, args: {group: self}}
  torch.distributed.DeviceMesh: {effect: new}
  torch.distributed.init_device_mesh: {effect: mesh}
  torch.distributed.DeviceMesh.get_rank: {effect: rank}
  torch.distributed.DeviceMesh.get_group: {effect: along_mesh, gives: group}
  torch.distributed.DeviceMesh.get_local_rank: {effect: along_mesh, gives: rank}
  torch.distributed.DeviceMesh.get_coordinate: {effect: coordinate, anywhere: true}
  torch.distributed.DeviceMesh.size: {effect: along_mesh, gives: size}
  torch.distributed.init_process_group: {effect: collective, op: start, args: {backend: "0:backend", size: "3:world_size"}}
  torch.distributed.destroy_process_group: {effect: shutdown}
  # `watch()` patches the collectives that lie directly under torch.distributed.
  torch.distributed.barrier:
    {effect: collective, op: barrier, args: {group: "0:group", asynchronous: "1:async_op"}}
  torch.distributed.monitored_barrier:
    {effect: collective, op: barrier, args: {group: "0:group"}}
  torch.distributed.all_reduce all_reduce_coalesced:
    {effect: collective, op: all_reduce, on_device: true, args: {shared: "0:tensor|tensors", group: "2:group", asynchronous: "3:async_op"}}
  torch.distributed.broadcast:
    {effect: collective, op: broadcast, on_device: true, args: {shared: "0:tensor", group: "2:group", asynchronous: "3:async_op"}}
  torch.distributed.broadcast_object_list:
    {effect: collective, op: broadcast, args: {shared: "0:object_list", group: "2:group"}}
  torch.distributed.all_gather all_gather_single all_gather_into_tensor all_gather_coalesced:
    {effect: collective, op: all_gather, on_device: true, args: {shared: "0:tensor_list|output_tensor|output_tensor_lists", group: "2:group", asynchronous: "3:async_op"}}
  torch.distributed.all_gather_object:
    {effect: collective, op: all_gather, args: {shared: "0:object_list", group: "2:group"}}
  torch.distributed.gather:
    {effect: collective, op: gather, on_device: true, args: {group: "3:group", asynchronous: "4:async_op"}}
  torch.distributed.gather_object:
    {effect: collective, op: gather, args: {group: "3:group"}}
  torch.distributed.reduce:
    {effect: collective, op: reduce, on_device: true, args: {group: "3:group", asynchronous: "4:async_op"}}
  torch.distributed.scatter:
    {effect: collective, op: scatter, on_device: true, args: {shared: "0:tensor", group: "3:group", asynchronous: "4:async_op"}}
  torch.distributed.scatter_object_list:
    {effect: collective, op: scatter, args: {shared: "0:scatter_object_output_list", group: "3:group"}}
  torch.distributed.reduce_scatter reduce_scatter_single reduce_scatter_tensor:
    {effect: collective, op: reduce_scatter, on_device: true, args: {group: "3:group", asynchronous: "4:async_op"}}
  torch.distributed.all_to_all:
    {effect: collective, op: all_to_all, on_device: true, args: {group: "2:group", asynchronous: "3:async_op"}}
  torch.distributed.all_to_all_single:
    {effect: collective, op: all_to_all, on_device: true, args: {group: "4:group", asynchronous: "5:async_op"}}
  torch.distributed._functional_collectives.all_reduce all_reduce_coalesced:
    {effect: collective, op: all_reduce, on_device: true, keeps: true, args: {group: "2:group"}}
  torch.distributed._functional_collectives.broadcast:
    {effect: collective, op: broadcast, on_device: true, keeps: true, args: {group: "2:group"}}
  torch.distributed._functional_collectives.all_gather_single all_gather_tensor:
    {effect: collective, op: all_gather, on_device: true, keeps: true, args: {group: "2:group"}}
  torch.distributed._functional_collectives.reduce_scatter_single reduce_scatter_tensor:
    {effect: collective, op: reduce_scatter, on_device: true, keeps: true, args: {group: "3:group"}}
  torch.distributed._functional_collectives.all_to_all_single:
    {effect: collective, op: all_to_all, on_device: true, keeps: true, args: {group: "3:group"}}
  torch.distributed.nn.functional.all_gather:
    {effect: collective, op: all_gather, on_device: true, keeps: true, args: {group: "1:group"}}
  torch.distributed.nn.functional.all_reduce:
    {effect: collective, op: all_reduce, on_device: true, keeps: true, args: {group: "2:group"}}
  torch.distributed.nn.functional.all_to_all:
    {effect: collective, op: all_to_all, on_device: true, keeps: true, args: {group: "2:group"}}
  torch.distributed.nn.functional.broadcast:
    {effect: collective, op: broadcast, on_device: true, keeps: true, args: {group: "2:group"}}
  torch.distributed.nn.functional.gather:
    {effect: collective, op: gather, on_device: true, keeps: true, args: {group: "2:group"}}
  torch.distributed.nn.functional.scatter:
    {effect: collective, op: scatter, on_device: true, keeps: true, args: {group: "2:group"}}
  torch.distributed.nn.functional.reduce:
    {effect: collective, op: reduce, on_device: true, keeps: true, args: {group: "3:group"}}
  torch.distributed.nn.functional.reduce_scatter:
    {effect: collective, op: reduce_scatter, on_device: true, keeps: true, args: {group: "3:group"}}
  torch.distributed.nn.functional.all_to_all_single:
    {effect: collective, op: all_to_all, on_device: true, keeps: true, args: {group: "4:group"}}
  torch.distributed.tensor.distribute_tensor:
    {effect: collective, op: distribute_tensor, on_device: true, keeps: true, args: {group: "1:device_mesh", source: src_data_rank}}
  torch.cuda.synchronize: {effect: wait_for_device}
  torch.Tensor.item tolist numpy: {effect: wait_for_device, attribute: true, anywhere: true}
  torch.distributed.tensor.DTensor: {effect: new}
  torch.distributed.tensor.DTensor.full_tensor: {effect: collective, op: full_tensor, anywhere: true}
  torch.distributed.optim.ZeroRedundancyOptimizer: {effect: optimizer, sharded: true, bases: [torch.optim.Optimizer]}
  torch.distributed.optim.ZeroRedundancyOptimizer.consolidate_state_dict: {effect: collective, op: consolidate, anywhere: true}
