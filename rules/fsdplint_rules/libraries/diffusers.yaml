hints: [diffusers]
names:
  diffusers.ModelMixin: {effect: module, parameters: true, bases: [torch.nn.Module], versions: optional}
  diffusers.ModelMixin.from_pretrained from_config from_single_file from_unet from_transformer:
    {effect: module, parameters: true, bases: [diffusers.ModelMixin], versions: optional}
  diffusers.[A-Z]*Model Autoencoder*: {effect: module, parameters: true, bases: [diffusers.ModelMixin], versions: optional}
  # These hold modules, but are none, and no rank waits in them.
  diffusers.DiffusionPipeline: &pipeline
    effect: pipeline
    settings: [torch_dtype, dtype, revision, variant, cache_dir, token, device_map, use_safetensors]
    versions: optional
  diffusers.[A-Z]*Pipeline AutoPipelineFor*: &derived {<<: *pipeline, bases: [diffusers.DiffusionPipeline]}
  diffusers.DiffusionPipeline.from_pretrained from_single_file: *derived
  diffusers.DiffusionPipeline.from_pipe: {<<: *derived, shares: true}
  diffusers.DiffusionPipeline.to: {effect: same, args: {value: self}, versions: optional}
  diffusers.DiffusionPipeline.save_pretrained: {effect: save_pipeline, versions: optional}
  diffusers.SchedulerMixin: {effect: new, data: true, versions: optional}
  diffusers.SchedulerMixin.from_pretrained from_config: {effect: data, versions: optional}
  diffusers.SchedulerMixin.save_pretrained: {effect: save_pretrained, versions: optional}
  diffusers.[A-Z]*Scheduler: {effect: new, data: true, bases: [diffusers.SchedulerMixin], versions: optional}
  diffusers.optimization.get_scheduler:
    {effect: scheduler, args: {kind: "0:name", optimizer: "1:optimizer"}, bases: [torch.optim.lr_scheduler.LRScheduler], versions: optional}
