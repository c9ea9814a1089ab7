# DDP and FSDP, and how state gets out of them and back.
hints: [distributed, dist, FSDP, FullyShardedDataParallel, parallel, fully_shard, full_tensor, unshard]
names:
  torch.nn.parallel.DistributedDataParallel:
    {effect: wrap, wrapper: ddp, prefix: module., args: {group: process_group}, bases: [torch.nn.Module]}
  torch.distributed.fsdp.fully_shard: {effect: wrap, wrapper: fsdp2, args: {ignored: ignored_params, mesh: mesh}}
  torch.distributed.fsdp.FSDPModule: {effect: marker, wrapper: fsdp2}
  torch.distributed.fsdp.FSDPModule.unshard: {effect: unshard}
  torch.nn.Module.unshard: {effect: unshard, versions: instance}
  torch.distributed.tensor.parallel.parallelize_module: {effect: parallelize}
  torch.distributed.pipelining.PipelineStage build_stage: {effect: pipeline_stage}
  torch.distributed._composable.replicate: &replicate
    {effect: wrap, wrapper: ddp, in_place: true, args: {group: process_group}}
  torch.distributed._composable.replicate.replicate: {<<: *replicate, versions: instance}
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
  torch.distributed.fsdp.sharded_grad_scaler.ShardedGradScaler: {effect: new, stateful: gradient scaler, fields: true, bases: [torch.amp.GradScaler]}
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

