"""The vocabulary of the library models: each effect, the roles of its arguments, and its options."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Effect:
    roles: Mapping[str, str] = field(default_factory=dict)  # each with its usual argument, or "" for none
    options: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # each with its choices, if it has any
    required: tuple[str, ...] = ()
    # 2: a function that calls it is worth analysing. 1: it is worth following from such a function.
    interest: int = 0


def _effect(roles: str = "", options: str = "", interest: int = 0) -> Effect:
    """Roles are written `role=argument`; options `option=choice,choice`, with a `!` before those that are required."""
    parsed = {name: choices for name, _, choices in (option.partition("=") for option in options.split())}
    return Effect(
        {role: spec for role, _, spec in (role.partition("=") for role in roles.split())},
        {name.lstrip("!"): tuple(choices.split(",")) if choices else () for name, choices in parsed.items()},
        tuple(name[1:] for name in parsed if name.startswith("!")),
        interest,
    )


_SCOPE = "scope=global,local,node"
_WRAPPER = "!wrapper=ddp,fsdp1,fsdp2,fairscale,deepspeed"

EFFECTS: Mapping[str, Effect] = {
    # Python
    "new": _effect(options="foreign stateful fields"),
    "same": _effect("value=0"),
    "progress": _effect("value=0:iterable"),
    "constant": _effect(options="!value"),
    "builtin": _effect(),
    "partial": _effect(),
    "copy": _effect("value=0", "deep"),
    "exit": _effect(),
    "environment": _effect("name=0:key"),
    "unstable": _effect("moment", "!source=clock,random", interest=1),
    "per_rank": _effect(options="!what foreign", interest=1),
    "submit": _effect(),
    "spawn": _effect("function=0 args", "first=rank,self,nothing background", 2),
    "exit_stack": _effect(),
    "tolerate": _effect(),
    "path": _effect("path=0", "!op=make,join,same,parent,derive"),
    "file": _effect("path=0 source tolerant", "!op=write,read,test,mkdir,link,rename,delete,list tolerant", 1),
    "open": _effect("path=0:file mode=1:mode", interest=1),
    # Ranks
    "rank": _effect("group", _SCOPE, 1),
    "is_first": _effect(options=_SCOPE, interest=1),
    "world_size": _effect("group"),
    "group": _effect("ranks=0:ranks"),
    "shutdown": _effect(),
    "first_only": _effect("function=0", _SCOPE),
    "goes_first": _effect(options=_SCOPE, interest=2),
    "collective": _effect("group shared when unless", "op under", 2),
    # Models
    "module": _effect("config", "parameters container size pretrained"),
    "children": _effect("model=self name", "named"),
    "parameters": _effect("model=self", "named"),
    "freeze": _effect("model=self flag=0:requires_grad"),
    "adapt": _effect("model=0:model", interest=1),
    "compute": _effect("model=self", interest=1),
    "clip": _effect("parameters=0:parameters", "aware", 2),
    "average": _effect("model=0:model", interest=2),
    "on_meta": _effect("when device"),
    "wrap": _effect("model=0:module policy strategy original ignored syncs group", f"{_WRAPPER} prefix", 2),
    "shell": _effect("model=0:model", "prefix segment", 1),
    "marker": _effect(options=_WRAPPER),
    "unwrap": _effect("model=0:model", "depth=one,all attribute", 1),
    "policy": _effect("classes minimum excluded", "!form=classes,size,custom function"),
    "auto_wrap": _effect("model=0:module policy=1:auto_wrap_policy"),
    "gathered": _effect("model=0:module", interest=2),
    "state_type": _effect("model=0:module type=1:state_dict_type config=2:state_dict_config", "context", 2),
    # Optimizers
    "optimizer": _effect("parameters=0:params momentum=momentum", "stateless sharded", 1),
    "scheduler": _effect("optimizer=0:optimizer position=last_epoch", interest=1),
    "step": _effect("value=self", interest=1),
    "groups": _effect(),
    "moments": _effect(),
    # State
    "state_dict": _effect(interest=2),
    "load_state_dict": _effect("state=0:state_dict strict=1:strict assign=2:assign", interest=2),
    "get_state": _effect("model optimizer options first_only", "!api=dcp,fsdp,fairscale,framework full", 2),
    "set_state": _effect("model optimizer model_state optimizer_state options", interest=2),
    "rename_keys": _effect("state=0:state_dict"),
    "convert_state": _effect("state", "collective", 2),
    "save": _effect("payload=0 path=1", "sink=torch,tensors first_only", 2),
    "load": _effect("path=0 weights_only", "sink=torch,tensors weights_only", 2),
    "save_sharded": _effect("payload=0 path=1 writer group alone", "background", 2),
    "load_sharded": _effect("payload=0 path=1 writer group alone", interest=2),
    "storage": _effect("path=0:path"),
    "save_pretrained": _effect("model=self path=0:save_directory state=state_dict first=is_main_process", interest=2),
    "allow_globals": _effect(),
    # Frameworks
    "strategy": _effect("policy layout parallelize strategy original stage", "wrapper layout"),
    "callback": _effect("monitor", "averages sanitizes"),
    "fabric": _effect(options="!strategies", interest=2),
    "setup": _effect(interest=2),
    "fabric_save": _effect("path=0:path payload=1:state", interest=2),
    "fabric_load": _effect("path=0:path payload=1:state weights_only=weights_only", interest=2),
    "trainer": _effect(options="!strategies", interest=2),
    "trainer_run": _effect("model=0:model path=ckpt_path weights_only=weights_only", "!before !hooks", 2),
    "trainer_save": _effect("path=0:filepath", interest=2),
    "trainer_part": _effect(options="!part=trainer,model,module,best_path"),
    "trainer_cli": _effect("model=0:model_class defaults=trainer_defaults run=run", interest=2),
    "instantiate": _effect("config=0:config", interest=1),
    "record_arguments": _effect("ignore=ignore", interest=2),
    "log": _effect("key sync=sync_dist first_only=rank_zero_only group=sync_dist_group"),
    "load_from_checkpoint": _effect("path=0:checkpoint_path weights_only=weights_only", interest=2),
    "part": _effect(options="!kind"),
    "accelerator": _effect("fsdp=fsdp_plugin deepspeed=deepspeed_plugin project=project_config", interest=2),
    "plugin": _effect(options="!reader", interest=2),
    "backend": _effect(options="!question=type,fsdp,fsdp2,deepspeed"),
    "prepare": _effect(interest=2),
    "register": _effect(options="hook"),
    "save_state": _effect("path=0:output_dir", interest=2),
    "load_state": _effect("path=0:input_dir", interest=2),
    "save_model": _effect("model=0:model path=1:save_directory", interest=2),
    "set_layout": _effect("type=0:state_dict_type"),
    "hf_trainer": _effect("model=0:model args=1:args", interest=2),
    "hf_train": _effect("path=0:resume_from_checkpoint", interest=2),
    "hf_save": _effect("path=0:output_dir", interest=2),
    "engine": _effect("model=1:model optimizer=2:optimizer config=config|config_params", interest=2),
    "engine_export": _effect("path=0:save_dir", interest=2),
}

# What a project may declare in its settings.
USER_EFFECTS = (
    "collective",
    "file",
    "first_only",
    "is_first",
    "load",
    "load_sharded",
    "optimizer",
    "rank",
    "same",
    "save",
    "save_sharded",
    "scheduler",
    "unwrap",
    "world_size",
    "wrap",
)
