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

  torch.nn.parallel.DistributedDataParallel:
    {effect: wrap, wrapper: ddp, prefix: module., args: {group: process_group}, bases: [torch.nn.Module]}
  torch.distributed.fsdp.fully_shard: {effect: wrap, wrapper: fsdp2, args: {ignored: ignored_params}}
  torch.distributed.fsdp.FSDPModule: {effect: marker, wrapper: fsdp2}
  torch.distributed.fsdp.FullyShardedDataParallel:
    effect: wrap
    wrapper: fsdp1
    bases: [torch.nn.Module]
    args:
      group: "1:process_group"
      strategy: "2:sharding_strategy"
      policy: "4:auto_wrap_policy"
      original: use_orig_params
      ignored: ignored_modules|ignored_states
      syncs: sync_module_states
  torch.distributed.fsdp.FullyShardedDataParallel.clip_grad_norm_: {effect: collective, op: clip}
  torch.distributed.fsdp.FullyShardedDataParallel.summon_full_params: {effect: gathered}
  torch.distributed.fsdp.FullyShardedDataParallel.state_dict_type: {effect: state_type, context: true}
  torch.distributed.fsdp.FullyShardedDataParallel.set_state_dict_type: {effect: state_type}
  torch.distributed.fsdp.FullyShardedDataParallel.optim_state_dict sharded_optim_state_dict:
    {effect: get_state, api: fsdp, args: {model: "0:model", optimizer: "1:optim"}}
  torch.distributed.fsdp.FullyShardedDataParallel.full_optim_state_dict:
    {effect: get_state, api: fsdp, full: true, args: {model: "0:model", optimizer: "1:optim", first_only: "3:rank0_only"}}
  torch.distributed.fsdp.FullyShardedDataParallel.optim_state_dict_to_load:
    {effect: convert_state, args: {state: "2:optim_state_dict"}}
  torch.distributed.fsdp.FullyShardedDataParallel.scatter_full_optim_state_dict:
    {effect: convert_state, collective: true, args: {state: "0:full_optim_state_dict"}}
  torch.distributed.fsdp.FullyShardedDataParallel.shard_full_optim_state_dict flatten_sharded_optim_state_dict:
    {effect: convert_state, args: {state: "0:full_optim_state_dict|sharded_optim_state_dict"}}
  torch.distributed.fsdp.FullStateDictConfig: {effect: new, fields: [offload_to_cpu, rank0_only]}
  torch.distributed.fsdp.sharded_grad_scaler.ShardedGradScaler: {effect: new, stateful: gradient scaler, bases: [torch.amp.GradScaler]}
  torch.distributed.fsdp.wrap.ModuleWrapPolicy: {effect: policy, form: classes, args: {classes: "0:module_classes"}}
  torch.distributed.fsdp.wrap.CustomPolicy: {effect: policy, form: custom}
  torch.distributed.fsdp.wrap.transformer_auto_wrap_policy:
    {effect: policy, form: classes, function: true, args: {classes: transformer_layer_cls}}
  torch.distributed.fsdp.wrap.size_based_auto_wrap_policy:
    {effect: policy, form: size, function: true, args: {minimum: min_num_params, excluded: exclude_wrap_modules}}
  torch.distributed.fsdp.wrap.lambda_auto_wrap_policy: {effect: policy, form: custom, function: true}
  torch.distributed.algorithms._checkpoint.checkpoint_wrapper.checkpoint_wrapper:
    {effect: shell, segment: _checkpoint_wrapped_module, args: {model: "0:module"}}
  torch.distributed.algorithms._checkpoint.checkpoint_wrapper.apply_activation_checkpointing:
    {effect: shell, segment: _checkpoint_wrapped_module}

  torch.distributed.checkpoint.save:
    {effect: save_sharded, args: &save {payload: "0:state_dict", path: checkpoint_id, writer: storage_writer, group: process_group, alone: no_dist}}
  torch.distributed.checkpoint.async_save: {effect: save_sharded, background: true, args: *save}
  torch.distributed.checkpoint.save_state_dict:
    {effect: save_sharded, args: {payload: "0:state_dict", path: "", writer: "1:storage_writer", group: "2:process_group", alone: "4:no_dist"}}
  torch.distributed.checkpoint.load:
    {effect: load_sharded, args: {payload: "0:state_dict", path: checkpoint_id, writer: storage_reader, group: process_group, alone: no_dist}}
  torch.distributed.checkpoint.load_state_dict:
    {effect: load_sharded, args: {payload: "0:state_dict", path: "", writer: "1:storage_reader", group: "2:process_group", alone: "4:no_dist"}}
  torch.distributed.checkpoint.FileSystemWriter FileSystemReader: {effect: storage}
  torch.distributed.checkpoint.state_dict.StateDictOptions: {effect: new, fields: [full_state_dict, cpu_offload]}
  torch.distributed.checkpoint.state_dict.get_model_state_dict:
    {effect: get_state, api: dcp, args: {model: "0:model", options: options}}
  torch.distributed.checkpoint.state_dict.get_optimizer_state_dict get_state_dict:
    {effect: get_state, api: dcp, args: {model: "0:model", optimizer: "1:optimizers", options: options}}
  torch.distributed.checkpoint.state_dict.set_model_state_dict:
    {effect: set_state, args: {model: "0:model", model_state: "1:model_state_dict", options: options}}
  torch.distributed.checkpoint.state_dict.set_optimizer_state_dict:
    {effect: set_state, args: {model: "0:model", optimizer: "1:optimizers", optimizer_state: "2:optim_state_dict", options: options}}
  torch.distributed.checkpoint.state_dict.set_state_dict:
    effect: set_state
    args: {model: "0:model", optimizer: "1:optimizers", model_state: model_state_dict, optimizer_state: optim_state_dict, options: options}

  fsdplint.runtime.save load preflight sanitize: {effect: collective, op: guard}
