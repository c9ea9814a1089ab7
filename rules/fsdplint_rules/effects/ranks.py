"""Effects that tell ranks apart, or make them meet."""

from fsdplint_rules.effects.effect import effect

_SCOPE = "scope=global,local,node"

EFFECTS = {
    "spawn": effect(
        "function=0 args config processes=2:nprocs|num_processes", "first=rank,self,nothing background starts_group", 2
    ),
    "rank": effect("group", _SCOPE, 1),
    "is_first": effect(options=_SCOPE, interest=1),
    "world_size": effect("group"),
    "remote": effect(),
    "signal": effect("handler=1:handler", interest=1),
    "event_flag": effect(options="sets"),
    "default_group": effect(),
    "group": effect("ranks=0:ranks backend=2:backend members_only=4:use_local_synchronization", interest=2),
    "mesh": effect("shape=1:mesh_shape names=mesh_dim_names", interest=1),
    "coordinate": effect(),
    "along_mesh": effect("dimension=0:mesh_dim", "!gives=group,rank,size"),
    "initialized": effect(),
    "shutdown": effect(),
    "first_only": effect("function=0", _SCOPE),
    "goes_first": effect(options=_SCOPE, interest=2),
    # `on_device`: NCCL queues it on a stream, and returns. `keeps`: its arguments go on to code that is not followed.
    "collective": effect("group shared when unless asynchronous source backend size", "op under on_device keeps", 2),
    "wait_for_device": effect(),
}
