"""Effects that tell ranks apart, or make them meet."""

from fsdplint_rules.effects.effect import effect

_SCOPE = "scope=global,local,node"

EFFECTS = {
    "spawn": effect("function=0 args", "first=rank,self,nothing background", 2),
    "rank": effect("group", _SCOPE, 1),
    "is_first": effect(options=_SCOPE, interest=1),
    "world_size": effect("group"),
    "group": effect("ranks=0:ranks"),
    "shutdown": effect(),
    "first_only": effect("function=0", _SCOPE),
    "goes_first": effect(options=_SCOPE, interest=2),
    # `on_device`: NCCL queues it on a stream, and returns. `keeps`: its arguments go on to code that is not followed.
    "collective": effect("group shared when unless asynchronous source backend size", "op under on_device keeps", 2),
    "wait_for_device": effect(),
}
