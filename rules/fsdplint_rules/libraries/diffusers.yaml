hints: [diffusers]
names:
  diffusers.ModelMixin: {effect: module, parameters: true, bases: [torch.nn.Module], versions: optional}
  diffusers.ModelMixin.from_pretrained from_config from_single_file from_unet from_transformer:
    {effect: module, parameters: true, bases: [diffusers.ModelMixin], versions: optional}
  diffusers.[A-Z]*Model Autoencoder*: {effect: module, parameters: true, bases: [diffusers.ModelMixin], versions: optional}
  # These hold modules, but are none, and no rank waits in them.
  diffusers.[A-Z]*Pipeline [A-Z]*Scheduler: {effect: new, versions: optional}
  diffusers.optimization.get_scheduler:
    {effect: scheduler, args: {optimizer: "1:optimizer"}, bases: [torch.optim.lr_scheduler.LRScheduler], versions: optional}
