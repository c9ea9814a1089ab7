hints: [fairscale]
aliases:
  fairscale.nn.data_parallel: fairscale.nn
  fairscale.nn.fully_sharded_data_parallel: fairscale.nn
  fairscale.nn.wrap.auto_wrap: fairscale.nn.auto_wrap
  fairscale.nn.wrap.default_auto_wrap_policy: fairscale.nn.default_auto_wrap_policy
names:
  fairscale.nn.FullyShardedDataParallel: {effect: wrap, wrapper: fairscale, args: {group: "1:process_group"}, bases: [torch.nn.Module]}
  fairscale.nn.FullyShardedDataParallel.clip_grad_norm_: {effect: collective, op: clip}
  fairscale.nn.FullyShardedDataParallel.summon_full_params: {effect: gathered, args: {model: self}}
  fairscale.nn.FullyShardedDataParallel.gather_full_optim_state_dict:
    {effect: get_state, api: fairscale, full: true, args: {model: self, optimizer: "0:optim"}}
  fairscale.nn.auto_wrap: {effect: auto_wrap}
  fairscale.nn.default_auto_wrap_policy:
    {effect: policy, form: size, function: true, args: {minimum: min_num_params, excluded: exclude_wrap_modules}}
