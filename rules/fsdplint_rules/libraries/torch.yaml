packages: [torch]
aliases:
  torch.nn.modules: torch.nn
  torch.nn.module: torch.nn
  torch.nn.utils.clip_grad: torch.nn.utils
  torch.optim.optimizer: torch.optim
  torch.optim.adam: torch.optim
  torch.optim.adamw: torch.optim
  torch.optim.sgd: torch.optim
  torch.optim.lr_scheduler._LRScheduler: torch.optim.lr_scheduler.LRScheduler
  torch.cuda.amp.GradScaler: torch.amp.GradScaler
  torch.GradScaler: torch.amp.GradScaler
  torch.utils.data.dataloader: torch.utils.data
  torch.random: torch
names:
  torch.__version__: {effect: part, kind: torch.torch_version.TorchVersion, attribute: true}
  torch.torch_version.TorchVersion: {effect: new, foreign: true}
  torch.save: {effect: save, args: {payload: "0:obj", path: "1:f"}}
  torch.load: {effect: load, args: {path: "0:f", weights_only: weights_only}}
  torch.serialization.add_safe_globals safe_globals: {effect: allow_globals}
  torch.cuda.memory._snapshot: {effect: data}
  torch.get_rng_state: {effect: per_rank, what: RNG state}
  torch.cuda.get_rng_state get_rng_state_all: {effect: per_rank, what: RNG state}
  torch.set_rng_state: {effect: seed, state: true}
  torch.cuda.set_rng_state set_rng_state_all: {effect: seed, state: true}
  torch.manual_seed: {effect: seed}
  torch.cuda.manual_seed manual_seed_all: {effect: seed}
  torch.cuda.current_device: {effect: rank, scope: local}
  torch.device: {effect: on_meta, args: {device: 0}}
  torch.compile: {effect: shell, prefix: _orig_mod., segment: _orig_mod}
  torch._dynamo.eval_frame.OptimizedModule: {effect: shell, prefix: _orig_mod., segment: _orig_mod, bases: [torch.nn.Module]}
  torch.nn.DataParallel: {effect: shell, prefix: module., segment: module, args: {model: "0:module"}, bases: [torch.nn.Module]}
  torch.multiprocessing.spawn start_processes: {effect: spawn, first: rank, args: {function: "0:fn", args: "1:args"}}

  torch.nn.Module: {effect: module}
  torch.nn.Module.apply: {effect: initialize, args: {model: self, function: "0:fn"}}
  torch.nn.Module.reset_parameters init_weights: {effect: initialize, args: {model: self}, versions: instance}
  torch.nn.init.normal_ uniform_ trunc_normal_ xavier_uniform_ xavier_normal_ kaiming_uniform_ kaiming_normal_ orthogonal_:
    {effect: initialize, args: {model: "0:tensor"}}
  torch.nn.Module.state_dict: {effect: state_dict, anywhere: true}
  torch.nn.Module.load_state_dict: {effect: load_state_dict, anywhere: true}
  torch.nn.Module.parameters: {effect: parameters, anywhere: true}
  torch.nn.Module.named_parameters: {effect: parameters, named: true, anywhere: true}
  torch.nn.Module.modules children: {effect: children}
  torch.nn.Module.named_modules named_children: {effect: children, named: true, anywhere: true}
  torch.nn.Module.get_submodule: {effect: children, args: {name: "0:target"}}
  torch.nn.Module.requires_grad_: {effect: freeze}
  torch.nn.Module.forward: {effect: compute}
  torch.nn.Module.to to_empty cuda cpu half float bfloat16 double train eval zero_grad compile:
    {effect: same, args: {value: self}}
  torch.nn.Sequential ModuleList ModuleDict: {effect: module, container: true, bases: [torch.nn.Module]}
  torch.nn.Linear: {effect: module, parameters: true, size: ["0:in_features", "1:out_features"], bases: [torch.nn.Module]}
  torch.nn.Embedding: {effect: module, parameters: true, size: ["0:num_embeddings", "1:embedding_dim"], bases: [torch.nn.Module]}
  torch.nn.ReLU GELU SiLU Tanh Sigmoid LeakyReLU ELU Softmax LogSoftmax Identity Flatten Dropout* *Loss *Pool*:
    {effect: module, parameters: false, bases: [torch.nn.Module]}
  torch.nn.TransformerEncoderLayer TransformerDecoderLayer:
    {effect: module, parameters: true, holds: [MultiheadAttention, Linear, LayerNorm, Dropout], bases: [torch.nn.Module]}
  torch.nn.Conv* *Norm* Transformer* MultiheadAttention LSTM* GRU* RNN* Bilinear EmbeddingBag PReLU:
    {effect: module, parameters: true, bases: [torch.nn.Module]}
  torch.nn.SyncBatchNorm.convert_sync_batchnorm: {effect: same, args: {value: "0:module"}}
  torch.nn.utils.clip_grad_norm_: {effect: clip}
  torch.optim.swa_utils.AveragedModel: {effect: average}
  torchvision.models.resnet* vit_* efficientnet_* convnext_* get_model __dict__: {effect: module, parameters: true, bases: [torch.nn.Module], versions: optional}
  timm.create_model: &timm {effect: module, parameters: true, bases: [torch.nn.Module], versions: optional}
  timm.models.create_model: *timm

  torch.optim.Optimizer: {effect: optimizer}
  torch.optim.SGD: {effect: optimizer, stateless: true, args: {momentum: "2:momentum"}, bases: [torch.optim.Optimizer]}
  torch.optim.[A-Z]*: {effect: optimizer, bases: [torch.optim.Optimizer]}
  bitsandbytes.optim.[A-Z]*8bit Paged* Adam* Lion: {effect: optimizer, bases: [torch.optim.Optimizer], versions: optional}
  torch.optim.Optimizer.step: {effect: step}
  torch.optim.Optimizer.state_dict: {effect: state_dict}
  torch.optim.Optimizer.load_state_dict: {effect: load_state_dict}
  torch.optim.Optimizer.param_groups: {effect: groups, attribute: true, versions: instance}
  torch.optim.Optimizer.state: {effect: moments, attribute: true, versions: instance}
  torch.optim.Optimizer.add_param_group: {effect: groups}
  torch.optim.lr_scheduler.LRScheduler: {effect: scheduler}
  torch.optim.lr_scheduler.ConstantLR LinearLR:
    {effect: scheduler, args: {factor: "1:factor|start_factor"}, bases: [torch.optim.lr_scheduler.LRScheduler]}
  torch.optim.lr_scheduler.LambdaLR MultiplicativeLR:
    {effect: scheduler, args: {position: "2:last_epoch"}, bases: [torch.optim.lr_scheduler.LRScheduler]}
  torch.optim.lr_scheduler.[A-Z]*: {effect: scheduler, bases: [torch.optim.lr_scheduler.LRScheduler]}
  torch.optim.lr_scheduler.LRScheduler.step: {effect: step}
  torch.optim.lr_scheduler.LRScheduler.state_dict: {effect: state_dict}
  torch.optim.lr_scheduler.LRScheduler.load_state_dict: {effect: load_state_dict}
  torch.amp.GradScaler: {effect: new, stateful: gradient scaler, fields: true}
  torch.amp.GradScaler.step: {effect: step, args: {value: "0:optimizer"}}
  timm.utils.NativeScaler: {effect: new, stateful: gradient scaler, versions: optional}
  timm.utils.NativeScaler.__call__: {effect: step, args: {value: "1:optimizer"}, versions: optional}
  torch.utils.data.DataLoader: {effect: new, data: true, stateful: data loader}
  torchdata.stateful_dataloader.StatefulDataLoader: {effect: new, stateful: data loader, fields: true, versions: optional}
  torchdata.stateful_dataloader.StatefulDataLoader.state_dict: {effect: per_rank, what: data position, versions: optional}
  torch.nn.utils.consume_prefix_in_state_dict_if_present: {effect: rename_keys, versions: instance}
