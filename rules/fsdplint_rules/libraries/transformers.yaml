# Transformers, and the libraries built on its Trainer and models.
hints: [transformers, trl, peft, trainer, Trainer, save_pretrained]
aliases:
  transformers.trainer: transformers
  transformers.training_args: transformers
  transformers.modeling_utils: transformers
  transformers.configuration_utils: transformers
  transformers.optimization: transformers
  transformers.trainer_callback: transformers
  transformers.hf_argparser: transformers
names:
  transformers.PreTrainedModel: {effect: module, parameters: true, args: {config: "0:config"}, bases: [torch.nn.Module]}
  transformers.PreTrainedModel.from_pretrained:
    {effect: module, parameters: true, pretrained: true, args: {path: "0:pretrained_model_name_or_path"}, bases: [transformers.PreTrainedModel]}
  transformers.PreTrainedModel.from_config:
    {effect: module, parameters: true, args: {config: "0:config"}, bases: [transformers.PreTrainedModel], versions: instance}
  transformers.PreTrainedModel.save_pretrained: {effect: save_pretrained}
  transformers.PreTrainedModel.generate: {effect: compute, versions: instance}
  # A module from outside that is asked for these is taken to have them.
  torch.nn.Module.save_pretrained: {effect: save_pretrained, versions: instance}
  torch.nn.Module.generate: {effect: compute, versions: instance}
  transformers.TrainingArguments: {effect: plugin, reader: trainer}
  transformers.Seq2SeqTrainingArguments: {effect: plugin, reader: trainer, bases: [transformers.TrainingArguments]}
  trl.SFTConfig DPOConfig GRPOConfig RewardConfig KTOConfig RLOOConfig:
    {effect: plugin, reader: trainer, bases: [transformers.TrainingArguments], versions: optional}
  transformers.PretrainedConfig: {effect: new, fields: true, data: true}
  transformers.PretrainedConfig.from_pretrained from_dict from_json_file: {effect: data}
  transformers.[A-Z]*Config: {effect: new, fields: true, data: true, bases: [transformers.PretrainedConfig]}
  transformers.PreTrainedTokenizerBase: {effect: new, data: true}
  transformers.PreTrainedTokenizerBase.from_pretrained: {effect: data}
  transformers.PreTrainedTokenizerBase.save_pretrained: {effect: save_pretrained}
  transformers.ProcessorMixin.save_pretrained: {effect: save_pretrained}
  transformers.ProcessorMixin: {effect: new, data: true}
  transformers.ProcessorMixin.from_pretrained: {effect: data}
  transformers.[A-Z]*Tokenizer [A-Z]*TokenizerFast: {effect: new, data: true, bases: [transformers.PreTrainedTokenizerBase]}
  transformers.[A-Z]*Processor [A-Z]*FeatureExtractor: {effect: new, data: true, bases: [transformers.ProcessorMixin]}
  transformers.AutoModel* [A-Z]*Model [A-Z]*ModelWithProjection [A-Z]*For[A-Z]*LM [A-Z]*For[A-Z]*Classification [A-Z]*For[A-Z]*Generation:
    {effect: module, parameters: true, args: {config: "0:config"}, bases: [transformers.PreTrainedModel]}
  transformers.trainer_utils.get_last_checkpoint: {effect: latest}
  transformers.unwrap_model: {effect: unwrap, versions: instance}
  transformers.get_scheduler:
    {effect: scheduler, args: {kind: "0:name", optimizer: "1:optimizer"}, bases: [torch.optim.lr_scheduler.LRScheduler]}
  transformers.get_*schedule*: {effect: scheduler, bases: [torch.optim.lr_scheduler.LRScheduler]}
  transformers.Adafactor: {effect: optimizer, bases: [torch.optim.Optimizer]}
  peft.get_peft_model: {effect: adapt}

  transformers.TrainingArguments.should_save: {effect: is_first, attribute: true}
  transformers.TrainingArguments.should_log: {effect: is_first, scope: local, attribute: true}
  transformers.TrainingArguments.process_index: {effect: rank, attribute: true}
  transformers.TrainingArguments.local_rank local_process_index: {effect: rank, scope: local, attribute: true}
  transformers.TrainingArguments.world_size: {effect: world_size, attribute: true}
  transformers.TrainingArguments.main_process_first: {effect: goes_first}

  transformers.Trainer: {effect: hf_trainer}
  transformers.Seq2SeqTrainer: {effect: hf_trainer, bases: [transformers.Trainer]}
  trl.[A-Z]*Trainer: {effect: hf_trainer, args: {args: args}, bases: [transformers.Trainer], versions: optional}
  transformers.Trainer.is_world_process_zero: {effect: is_first, attribute: true, anywhere: true}
  transformers.Trainer.is_local_process_zero: {effect: is_first, scope: local, attribute: true, anywhere: true}
  transformers.Trainer.accelerator: {effect: part, kind: accelerate.Accelerator, attribute: true, versions: instance}
  transformers.Trainer.args: {effect: part, kind: transformers.TrainingArguments, attribute: true, versions: instance}
  transformers.Trainer.state: {effect: part, kind: transformers.TrainerState, attribute: true, versions: instance}
  transformers.Trainer.is_fsdp_enabled: {effect: backend, question: fsdp, attribute: true, versions: instance}
  transformers.Trainer.is_deepspeed_enabled: {effect: backend, question: deepspeed, attribute: true, versions: instance}
  transformers.Trainer.train:
    {effect: hf_train, hooks: [on_train_begin, on_epoch_begin, on_step_begin, on_step_end, on_save, on_epoch_end, on_train_end]}
  transformers.Trainer.evaluate predict: {effect: collective, op: evaluate}
  transformers.Trainer.add_callback: {effect: hf_add_callback}
  transformers.Trainer.save_model: {effect: hf_save}
  transformers.Trainer._save_checkpoint: {effect: collective, op: save, under: [fsdp1, fsdp2, deepspeed, zero3]}

  transformers.TrainerCallback: {effect: callback, receives: [transformers.TrainingArguments, transformers.TrainerState]}
  transformers.TrainerState: {effect: new}
  transformers.TrainerState.is_world_process_zero: {effect: is_first, attribute: true}
  transformers.TrainerState.is_local_process_zero: {effect: is_first, scope: local, attribute: true}
