"""Effects of frameworks."""

from fsdplint_rules.effects.effect import effect

EFFECTS = {
    "strategy": effect("policy layout parallelize strategy original stage", "wrapper layout"),
    "callback": effect("monitor", "averages sanitizes receives"),
    "fabric": effect(options="!strategies", interest=2),
    "setup": effect(interest=2),
    "fabric_save": effect("path=0:path payload=1:state", interest=2),
    "fabric_load": effect("path=0:path payload=1:state weights_only=weights_only", interest=2),
    "trainer": effect(options="!strategies", interest=2),
    "trainer_run": effect("model=0:model path=ckpt_path weights_only=weights_only", "!before !hooks", 2),
    "trainer_save": effect("path=0:filepath", "!barrier_in", 2),
    "reduce_metrics": effect(options="!hooks"),
    "trainer_part": effect(options="!part=trainer,model,module,best_path"),
    "trainer_cli": effect("model=0:model_class defaults=trainer_defaults run=run", interest=2),
    "instantiate": effect("config=0:config", "targets", interest=2),  # what it builds may do anything
    "configured_main": effect("folder name", "kind"),
    "read_config": effect("path", "kind"),
    "merge_configs": effect(options="kind"),
    "dataclass_parser": effect("classes=0:dataclass_types"),
    "parse_dataclasses": effect("remaining=return_remaining_strings"),
    "command_line": effect("target", "builds"),
    "record_arguments": effect("ignore=ignore", interest=2),
    "log": effect("key sync=sync_dist first_only=rank_zero_only group=sync_dist_group"),
    "load_from_checkpoint": effect("path=0:checkpoint_path weights_only=weights_only", interest=2),
    "part": effect(options="!kind"),
    "accelerator": effect("fsdp=fsdp_plugin deepspeed=deepspeed_plugin project=project_config", interest=2),
    "plugin": effect(options="!reader", interest=2),
    "backend": effect(options="!question=type,fsdp,fsdp2,deepspeed"),
    "prepare": effect(interest=2),
    "register": effect(options="hook"),
    "save_state": effect("path=0:output_dir", "signs", 2),
    "load_state": effect("path=0:input_dir", "signs", 2),
    "fsdp_files": effect("value path", "!op=save,load", 2),
    "save_model": effect("model=0:model path=1:save_directory", interest=2),
    "set_layout": effect("type=0:state_dict_type"),
    "hf_trainer": effect("model=0:model args=1:args callbacks=callbacks", interest=2),
    "hf_train": effect("path=0:resume_from_checkpoint", "!hooks", 2),
    "hf_add_callback": effect("callback=0:callback"),
    "hf_save": effect("path=0:output_dir", interest=2),
    "engine": effect(
        "model=1:model optimizer=2:optimizer scheduler=5:lr_scheduler config=config|config_params", interest=2
    ),
    "engine_save": effect("engine=self path=0:save_dir", interest=2),
    "engine_load": effect("engine=self path=0:load_dir", interest=2),
    "engine_export": effect("path=0:save_dir", interest=2),
}
