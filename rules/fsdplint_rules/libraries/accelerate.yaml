hints: [accelerate, accelerator, Accelerator, PartialState]
aliases:
  accelerate.accelerator: accelerate
  accelerate.state: accelerate
  accelerate.AcceleratorState: accelerate.PartialState
  accelerate.utils.dataclasses: accelerate.utils
  accelerate.utils.operations: accelerate.utils
  accelerate.utils.fsdp_utils: accelerate.utils
  accelerate.utils.other: accelerate.utils
  accelerate.utils.DistributedType: accelerate.DistributedType
  accelerate.utils.FullyShardedDataParallelPlugin: accelerate.FullyShardedDataParallelPlugin
  accelerate.utils.DeepSpeedPlugin: accelerate.DeepSpeedPlugin
names:
  accelerate.PartialState: {effect: accelerator, args: {fsdp: "", deepspeed: "", project: ""}}
  accelerate.PartialState.process_index: {effect: rank, attribute: true, anywhere: true, versions: instance}
  accelerate.PartialState.local_process_index: {effect: rank, scope: local, attribute: true, anywhere: true, versions: instance}
  accelerate.PartialState.num_processes: {effect: world_size, attribute: true, versions: instance}
  accelerate.PartialState.is_main_process: {effect: is_first, attribute: true, anywhere: true}
  accelerate.PartialState.is_local_main_process: {effect: is_first, scope: local, attribute: true, anywhere: true}
  accelerate.PartialState.on_main_process: {effect: first_only}
  accelerate.PartialState.on_local_main_process: {effect: first_only, scope: local}
  accelerate.PartialState.main_process_first local_main_process_first: {effect: goes_first, anywhere: true}
  accelerate.PartialState.wait_for_everyone: {effect: collective, op: barrier, anywhere: true}
  accelerate.PartialState.distributed_type: {effect: backend, question: type, attribute: true, versions: instance}
  accelerate.PartialState.fsdp_plugin:
    {effect: active_plugin, question: fsdp, kind: accelerate.FullyShardedDataParallelPlugin, attribute: true, versions: instance}
  accelerate.PartialState.deepspeed_plugin:
    {effect: active_plugin, question: deepspeed, kind: accelerate.DeepSpeedPlugin, attribute: true, versions: instance}

  accelerate.Accelerator:
    effect: accelerator
    bases: [accelerate.PartialState]
    # The words by which a script shows that it is meant to run under each backend.
    signs: {deepspeed: [DEEPSPEED, deepspeed_plugin, DeepSpeedPlugin], fsdp1: [FSDP, fsdp_plugin], fsdp2: [is_fsdp2]}
  accelerate.Accelerator.state: {effect: part, kind: accelerate.PartialState, attribute: true, versions: instance}
  accelerate.Accelerator.is_fsdp2: {effect: backend, question: fsdp2, attribute: true}
  accelerate.Accelerator.gather: {effect: collective, op: all_gather}
  accelerate.Accelerator.gather_for_metrics pad_across_processes: {effect: collective, op: all_gather, anywhere: true}
  accelerate.Accelerator.reduce check_trigger: {effect: collective, op: all_reduce}
  accelerate.Accelerator.prepare prepare_model prepare_optimizer prepare_scheduler: {effect: prepare}
  accelerate.Accelerator.backward accumulate no_sync print log init_trackers: {effect: new}
  accelerate.Accelerator.unwrap_model: {effect: unwrap}
  accelerate.Accelerator.clip_grad_norm_: {effect: clip, aware: true}
  accelerate.Accelerator.get_state_dict: {effect: get_state, api: framework, args: {model: "0:model"}}
  accelerate.Accelerator.save: {effect: save, first_only: true, args: {payload: "0:obj", path: "1:f"}}
  accelerate.Accelerator.save_model: {effect: save_model}
  accelerate.Accelerator.save_state: {effect: save_state}
  accelerate.Accelerator.skip_first_batches: {effect: skip_batches}
  accelerate.skip_first_batches: {effect: skip_batches}
  accelerate.data_loader.skip_first_batches: {effect: skip_batches}
  accelerate.Accelerator.load_state: {effect: load_state}
  accelerate.Accelerator.register_for_checkpointing: {effect: register}
  accelerate.Accelerator.register_save_state_pre_hook: {effect: register, hook: save}
  accelerate.Accelerator.register_load_state_pre_hook: {effect: register, hook: load}

  accelerate.FullyShardedDataParallelPlugin: {effect: plugin, reader: plugin}
  accelerate.FullyShardedDataParallelPlugin.set_state_dict_type: {effect: set_layout}
  accelerate.DeepSpeedPlugin: {effect: plugin, reader: deepspeed}
  accelerate.utils.ProjectConfiguration: {effect: new, fields: true}
  accelerate.utils.wait_for_everyone: {effect: collective, op: barrier}
  accelerate.utils.gather gather_object pad_across_processes: {effect: collective, op: all_gather}
  accelerate.utils.reduce: {effect: collective, op: all_reduce}
  accelerate.utils.broadcast broadcast_object_list: {effect: collective, op: broadcast, args: {shared: "0:tensor|object_list"}}
  accelerate.utils.save_fsdp_model: {effect: fsdp_files, op: save, args: {value: "2:model", path: "3:output_dir"}}
  accelerate.utils.load_fsdp_model: {effect: fsdp_files, op: load, args: {value: "2:model", path: "3:input_dir"}}
  accelerate.utils.save_fsdp_optimizer: {effect: fsdp_files, op: save, args: {value: "2:optimizer", path: "4:output_dir"}}
  accelerate.utils.load_fsdp_optimizer: {effect: fsdp_files, op: load, args: {value: "2:optimizer", path: "4:input_dir"}}
  accelerate.utils.merge_fsdp_weights: {effect: collective, op: barrier}
  accelerate.utils.extract_model_from_parallel: {effect: unwrap}
  accelerate.notebook_launcher debug_launcher: {effect: spawn, first: nothing, args: {function: "0:function", args: "1:args"}}
  accelerate.init_empty_weights: {effect: on_meta}
