"""Effects that name, write or read files."""

from fsdplint_rules.effects.effect import effect

EFFECTS = {
    "path": effect("path=0", "!op=make,join,same,parent,derive"),
    "file": effect(
        "path=0 source pattern tolerant",
        "!op=write,read,test,mkdir,link,rename,delete,list tolerant exclusive not_folder",
        1,
    ),
    "latest": effect("path=0:folder", interest=1),
    "skip_batches": effect("loader=0:dataloader count=1:num_batches", interest=1),
    "dump": effect("payload=0 path=1"),
    "open": effect("path=0:file mode=1:mode", interest=1),
    "per_rank": effect(options="!what foreign", interest=1),
    "save": effect("payload=0 path=1", "sink=torch,tensors first_only unrestricted", 2),
    "load": effect("path=0 weights_only", "sink=torch,tensors weights_only", 2),
    "save_sharded": effect("payload=0 path=1 writer group alone", "background", 2),
    "load_sharded": effect("payload=0 path=1 writer group alone", interest=2),
    "save_model": effect("model=0:model path=1:filename", interest=2),
    "load_model": effect("model=0:model path=1:filename", interest=2),
    "guard_save": effect("payload=0:state path=1:path", "rehearses", 2),
    "guard_load": effect("payload=0:state path=1:path strict=strict", interest=2),
    "checkpointer": effect("payload=0:state path=1:root", "!entry", 2),
    "checkpointer_save": effect("step=0:step", "decides", 2),
    "checkpointer_load": effect(interest=2),
    "checkpointer_local": effect(),
    "storage": effect("path=0:path"),
    "save_pretrained": effect("model=self path=0:save_directory state=state_dict first=is_main_process", interest=2),
    "allow_globals": effect(interest=1),
}
