hints: [deepspeed, DeepSpeedEngine]
aliases:
  deepspeed.runtime.engine: deepspeed
  deepspeed.comm: torch.distributed
names:
  deepspeed.init_distributed: {effect: collective, op: start}
  deepspeed.initialize: {effect: engine}
  deepspeed.DeepSpeedEngine: {effect: wrap, wrapper: deepspeed, prefix: module., args: {model: "1:model"}, bases: [torch.nn.Module]}
  deepspeed.DeepSpeedEngine.global_rank: {effect: rank, attribute: true}
  deepspeed.DeepSpeedEngine.local_rank: {effect: rank, scope: local, attribute: true}
  deepspeed.DeepSpeedEngine.save_checkpoint: {effect: engine_save}
  deepspeed.DeepSpeedEngine.load_checkpoint: {effect: engine_load}
  deepspeed.DeepSpeedEngine.save_16bit_model: {effect: engine_export}
  deepspeed.zero.GatheredParameters: {effect: gathered, args: {model: "0:params"}}
