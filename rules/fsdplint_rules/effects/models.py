"""Effects on models, optimizers and their state."""

from fsdplint_rules.effects.effect import effect

_WRAPPER = "!wrapper=ddp,fsdp1,fsdp2,fairscale,deepspeed"

EFFECTS = {
    "module": effect("config path", "parameters container size pretrained holds"),
    "children": effect("model=self name", "named"),
    "parameters": effect("model=self", "named"),
    "initialize": effect("model function"),
    "seed": effect(options="state", interest=1),
    "freeze": effect("model=self flag=0:requires_grad", "always"),
    "adapt": effect("model=0:model trains path", interest=1),
    "adapter_state": effect("model=0:model state=1:state_dict", interest=2),
    "attribute_dict": effect(),
    "compute": effect("model=self", interest=1),
    "clip": effect("parameters=0:parameters", "aware", 2),
    "average": effect("model=0:model", "kept_as", interest=2),
    "on_meta": effect("when device"),
    "wrap": effect(
        "model=0:module policy strategy original ignored syncs group mesh", f"{_WRAPPER} prefix in_place", 2
    ),
    "wrap_by_name": effect("model=0:model strategy settings", interest=2),
    "parallelize": effect("model=0:module", interest=2),
    "shell": effect("model=0:model", "prefix segment", 1),
    "marker": effect(options=_WRAPPER),
    "unwrap": effect("model=0:model", "depth=one,all attribute", 1),
    "policy": effect("classes minimum excluded", "!form=classes,size,custom function"),
    "auto_wrap": effect("model=0:module policy=1:auto_wrap_policy"),
    "pipeline_stage": effect("model=0:submodule", interest=1),
    "unshard": effect("model=self", interest=2),
    "gathered": effect("model=0:module", interest=2),
    "state_type": effect("model=0:module type=1:state_dict_type config=2:state_dict_config", "context", 2),
    "optimizer": effect("parameters=0:params momentum=momentum", "stateless sharded", 1),
    "scheduler": effect("optimizer=0:optimizer position=last_epoch factor kind", "with_length", interest=1),
    "step": effect("value=self", interest=1),
    "groups": effect(),
    "moments": effect(),
    "state_dict": effect(interest=2),
    "load_state_dict": effect("state=0:state_dict strict=1:strict assign=2:assign", interest=2),
    "get_state": effect("model optimizer options first_only", "!api=dcp,fsdp,fairscale,framework full", 2),
    "set_state": effect("model optimizer model_state optimizer_state options", interest=2),
    "unwrapped_state": effect("model=0:model", interest=2),
    "fill": effect("model=0:model state=1"),
    "rename_keys": effect("state=0:state_dict"),
    "convert_state": effect("state", "collective", 2),
}
