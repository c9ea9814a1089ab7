# Lightning's Trainer and Fabric, under all of their package names.
hints: [lightning, pytorch_lightning, lightning_fabric, fabric, Fabric, trainer, save_hyperparameters, strategy]
aliases:
  pytorch_lightning: lightning.pytorch
  lightning_fabric: lightning.fabric
  lightning.Fabric: lightning.fabric.Fabric
  lightning.Trainer: lightning.pytorch.Trainer
  lightning.LightningModule: lightning.pytorch.LightningModule
  lightning.LightningDataModule: lightning.pytorch.LightningDataModule
  lightning.Callback: lightning.pytorch.callbacks.Callback
  lightning.pytorch.Callback: lightning.pytorch.callbacks.Callback
  lightning.fabric.fabric: lightning.fabric
  lightning.pytorch.trainer: lightning.pytorch
  lightning.pytorch.core: lightning.pytorch
  lightning.pytorch.module: lightning.pytorch
  lightning.pytorch.callbacks.callback: lightning.pytorch.callbacks
  lightning.pytorch.callbacks.model_checkpoint: lightning.pytorch.callbacks
  lightning.pytorch.callbacks.early_stopping: lightning.pytorch.callbacks
  lightning.pytorch.strategies.fsdp: lightning.pytorch.strategies
  lightning.pytorch.strategies.ddp: lightning.pytorch.strategies
  lightning.pytorch.strategies.deepspeed: lightning.pytorch.strategies
  lightning.pytorch.strategies.model_parallel: lightning.pytorch.strategies
  lightning.fabric.strategies.fsdp: lightning.fabric.strategies
  lightning.fabric.strategies.ddp: lightning.fabric.strategies
  lightning.fabric.strategies.deepspeed: lightning.fabric.strategies
  lightning.fabric.strategies.model_parallel: lightning.fabric.strategies
  lightning.pytorch.utilities.rank_zero: lightning.fabric.utilities
  lightning.pytorch.utilities.rank_zero_only: lightning.fabric.utilities.rank_zero_only
  lightning.fabric.utilities.rank_zero: lightning.fabric.utilities
  lightning_utilities.core.rank_zero: lightning.fabric.utilities
names:
  lightning.fabric.utilities.rank_zero_only: {effect: first_only}
  lightning.fabric.utilities.rank_zero_only.rank: {effect: rank, attribute: true}

  lightning.fabric.strategies.FSDPStrategy:
    effect: strategy
    wrapper: fsdp1
    layout: sharded
    args: &fsdp {policy: auto_wrap_policy, layout: state_dict_type, strategy: sharding_strategy, original: use_orig_params}
  lightning.pytorch.strategies.FSDPStrategy: {effect: strategy, wrapper: fsdp1, layout: full, args: *fsdp}
  lightning.fabric.strategies.ModelParallelStrategy:
    {effect: strategy, wrapper: fsdp2, layout: sharded, args: {parallelize: "0:parallelize_fn", layout: save_distributed_checkpoint}}
  lightning.pytorch.strategies.ModelParallelStrategy:
    {effect: strategy, wrapper: fsdp2, layout: sharded, args: {layout: save_distributed_checkpoint}}
  lightning.fabric.strategies.DDPStrategy: {effect: strategy, wrapper: ddp, layout: full}
  lightning.pytorch.strategies.DDPStrategy: {effect: strategy, wrapper: ddp, layout: full}
  lightning.fabric.strategies.DeepSpeedStrategy: {effect: strategy, wrapper: deepspeed, layout: sharded, args: {stage: stage}}
  lightning.pytorch.strategies.DeepSpeedStrategy: {effect: strategy, wrapper: deepspeed, layout: sharded, args: {stage: stage}}

  lightning.fabric.Fabric: {effect: fabric, strategies: lightning.fabric.strategies}
  lightning.fabric.Fabric.global_rank: {effect: rank, attribute: true}
  lightning.fabric.Fabric.local_rank: {effect: rank, scope: local, attribute: true}
  lightning.fabric.Fabric.node_rank: {effect: rank, scope: node, attribute: true}
  lightning.fabric.Fabric.is_global_zero: {effect: is_first, attribute: true, anywhere: true}
  lightning.fabric.Fabric.world_size: {effect: world_size, attribute: true}
  lightning.fabric.Fabric.launch: {effect: spawn, first: self, args: {function: "0:function"}}
  lightning.fabric.Fabric.barrier: {effect: collective, op: barrier}
  lightning.fabric.Fabric.broadcast: {effect: collective, op: broadcast}
  lightning.fabric.Fabric.all_gather: {effect: collective, op: all_gather, args: {group: "1:group"}}
  lightning.fabric.Fabric.all_reduce: {effect: collective, op: all_reduce, args: {group: "1:group"}}
  lightning.fabric.Fabric.rank_zero_first: {effect: goes_first, anywhere: true}
  lightning.fabric.Fabric.init_module: {effect: on_meta, args: {when: "0:empty_init"}}
  lightning.fabric.Fabric.setup setup_module setup_optimizers: {effect: setup}
  lightning.fabric.Fabric.setup_dataloaders: {effect: loaders}
  lightning.fabric.Fabric.backward clip_gradients print log log_dict no_backward_sync to_device:
    {effect: new}
  lightning.fabric.Fabric.save: {effect: fabric_save}
  lightning.fabric.Fabric.load: {effect: fabric_load}
  lightning.fabric.Fabric.load_raw: {effect: collective, op: load, under: [fsdp1]}
  lightning.fabric.Fabric.strategy: {effect: part, kind: lightning.pytorch.strategies.Strategy, attribute: true}

  lightning.pytorch.strategies.Strategy: {effect: new}
  lightning.pytorch.strategies.Strategy.barrier: {effect: collective, op: barrier}
  lightning.pytorch.strategies.Strategy.broadcast: {effect: collective, op: broadcast}
  lightning.pytorch.strategies.Strategy.all_gather: {effect: collective, op: all_gather, args: {group: "1:group"}}
  lightning.pytorch.strategies.Strategy.reduce: {effect: collective, op: all_reduce, args: {group: "1:group"}}
  lightning.pytorch.strategies.Strategy.reduce_boolean_decision: {effect: collective, op: all_reduce, anywhere: true}
  lightning.pytorch.strategies.Strategy.is_global_zero: {effect: is_first, attribute: true}
  lightning.pytorch.strategies.Strategy.model: {effect: trainer_part, part: model, attribute: true}
  lightning.pytorch.strategies.Strategy.lightning_module_state_dict: {effect: get_state, api: framework}

  lightning.pytorch.Trainer: {effect: trainer, strategies: lightning.pytorch.strategies}
  lightning.pytorch.Trainer.global_rank: {effect: rank, attribute: true}
  lightning.pytorch.Trainer.local_rank: {effect: rank, scope: local, attribute: true}
  lightning.pytorch.Trainer.node_rank: {effect: rank, scope: node, attribute: true}
  lightning.pytorch.Trainer.is_global_zero: {effect: is_first, attribute: true}
  lightning.pytorch.Trainer.world_size: {effect: world_size, attribute: true}
  lightning.pytorch.Trainer.strategy: {effect: part, kind: lightning.pytorch.strategies.Strategy, attribute: true}
  lightning.pytorch.Trainer.log_dir: {effect: collective, op: broadcast, attribute: true}
  lightning.pytorch.Trainer.model: {effect: trainer_part, part: model, attribute: true}
  lightning.pytorch.Trainer.lightning_module: {effect: trainer_part, part: module, attribute: true}
  lightning.pytorch.Trainer.checkpoint_callback: {effect: part, kind: lightning.pytorch.callbacks.ModelCheckpoint, attribute: true}
  lightning.pytorch.Trainer.save_checkpoint: {effect: trainer_save, barrier_in: ">=2.1"}
  # After an epoch's last batch, the first read reduces each metric that was logged for the epoch with `sync_dist`.
  lightning.pytorch.Trainer.callback_metrics logged_metrics progress_bar_metrics:
    {effect: reduce_metrics, attribute: true, hooks: [on_train_epoch_end, on_validation_epoch_end, on_test_epoch_end]}
  # Hooks in the order of their first call: those before the wrap, then those after.
  lightning.pytorch.Trainer.fit:
    effect: trainer_run
    before: &before [prepare_data, setup, configure_model]
    hooks: [configure_optimizers, on_fit_start, on_train_start, on_train_epoch_start, on_train_batch_start, training_step,
      on_before_backward, on_after_backward, on_before_optimizer_step, configure_gradient_clipping, on_train_batch_end,
      on_validation_start, on_validation_epoch_start, validation_step, on_validation_batch_end, on_validation_epoch_end,
      on_validation_end, on_train_epoch_end, on_train_end, on_fit_end, teardown]
  lightning.pytorch.Trainer.validate:
    effect: trainer_run
    before: *before
    hooks: [on_validation_start, on_validation_epoch_start, validation_step, on_validation_batch_end,
      on_validation_epoch_end, on_validation_end, teardown]
  lightning.pytorch.Trainer.test:
    effect: trainer_run
    before: *before
    hooks: [on_test_start, on_test_epoch_start, test_step, on_test_batch_end, on_test_epoch_end, on_test_end, teardown]
  lightning.pytorch.Trainer.predict:
    effect: trainer_run
    before: *before
    hooks: [on_predict_start, predict_step, on_predict_batch_end, on_predict_epoch_end, on_predict_end, teardown]
  lightning.pytorch.cli.LightningCLI: {effect: trainer_cli}

  lightning.pytorch.LightningModule: {effect: module, bases: [torch.nn.Module]}
  lightning.pytorch.LightningModule.save_hyperparameters: {effect: record_arguments}
  lightning.pytorch.LightningModule.load_from_checkpoint: {effect: load_from_checkpoint}
  lightning.pytorch.LightningModule.trainer: {effect: trainer_part, part: trainer, attribute: true}
  lightning.pytorch.LightningModule.global_rank: {effect: rank, attribute: true}
  lightning.pytorch.LightningModule.local_rank: {effect: rank, scope: local, attribute: true}
  lightning.pytorch.LightningModule.all_gather: {effect: collective, op: all_gather, args: {group: "1:group"}}
  lightning.pytorch.LightningModule.log: {effect: log, args: {key: "0:name"}}
  lightning.pytorch.LightningModule.log_dict: {effect: log, args: {key: "0:dictionary"}}
  lightning.pytorch.LightningModule.prepare_data: {effect: first_only}
  lightning.pytorch.LightningDataModule: {effect: new}
  lightning.pytorch.LightningDataModule.prepare_data: {effect: first_only}
  lightning.pytorch.LightningDataModule.save_hyperparameters: {effect: record_arguments}

  lightning.pytorch.callbacks.Callback:
    effect: callback
    receives: [lightning.pytorch.Trainer, lightning.pytorch.LightningModule]
    # Hooks that only the versions below 2 call.
    dropped: [on_keyboard_interrupt, on_pretrain_routine_start, on_pretrain_routine_end, on_batch_start, on_batch_end,
      on_epoch_start, on_epoch_end, on_init_start, on_init_end]
  lightning.pytorch.callbacks.ModelCheckpoint: {effect: callback, bases: &callback [lightning.pytorch.callbacks.Callback], args: {monitor: "2:monitor"}}
  lightning.pytorch.callbacks.ModelCheckpoint.best_model_path last_model_path:
    {effect: trainer_part, part: best_path, attribute: true, versions: instance}
  lightning.pytorch.callbacks.StochasticWeightAveraging WeightAveraging EMAWeightAveraging: {effect: callback, averages: true, bases: *callback}
  lightning.pytorch.callbacks.[A-Z]*: {effect: callback, bases: *callback}

  fsdplint.runtime.GuardCallback: {effect: callback, sanitizes: true, bases: *callback}

  torchmetrics.Metric: {effect: new, versions: optional}
  torchmetrics.[A-Z]*: {effect: new, fields: true, bases: [torchmetrics.Metric], versions: optional}
  torchmetrics.classification.[A-Z]*: {effect: new, fields: true, bases: [torchmetrics.Metric], versions: optional}
  torchmetrics.Metric.to cuda cpu: {effect: same, args: {value: self}, versions: optional}
  torchmetrics.Metric.compute: {effect: collective, op: all_gather, versions: optional}
