# Libraries that build, adapt or hold models.
names:
  peft.get_peft_model_state_dict: &adapter_state {effect: adapter_state}
  peft.utils.get_peft_model_state_dict: *adapter_state
  peft.utils.save_and_load.get_peft_model_state_dict: *adapter_state
  peft.set_peft_model_state_dict: &fill {effect: fill, args: {state: "1:peft_model_state_dict"}}
  peft.utils.set_peft_model_state_dict: *fill
  torch.nn.Module.merge_and_unload: {effect: same, args: {value: self}, versions: instance}
  timm.utils.get_state_dict: {effect: unwrapped_state, versions: optional}
  bitsandbytes.optim.optimizer.Optimizer1State Optimizer2State:
    {effect: optimizer, args: {parameters: "1:params"}, bases: [torch.optim.Optimizer], versions: optional}
  peft.PeftModel.from_pretrained: {effect: adapt, args: {trains: "3:is_trainable", path: "1:model_id"}}
  peft.prepare_model_for_kbit_training: {effect: freeze, always: true, args: {model: "0:model"}}
  ray.train.torch.prepare_model:
    {effect: wrap_by_name, args: {strategy: "2:parallel_strategy", settings: "3:parallel_strategy_kwargs"}, versions: optional}
  timm.scheduler.create_scheduler:
    {effect: scheduler, with_length: true, args: {optimizer: "1:optimizer"}, versions: optional}
  timm.scheduler.create_scheduler_v2: {effect: scheduler, with_length: true, versions: optional}
  timm.utils.ModelEma: {effect: average, kept_as: ema, versions: optional}
  timm.utils.ModelEmaV2 ModelEmaV3: {effect: average, versions: optional}
  torchao.float8.convert_to_float8_training precompute_float8_dynamic_scale_for_fsdp:
    {effect: same, args: {value: "0:module"}, versions: optional}
  munch.Munch: &attribute_dict {effect: attribute_dict, versions: optional}
  easydict.EasyDict: *attribute_dict
  addict.Dict: *attribute_dict
