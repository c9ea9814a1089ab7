"""What code that the walk does not follow may do with a model, an optimizer or a checkpoint."""

from __future__ import annotations

import re

from fsdplint.interpreter import escapes
from fsdplint.interpreter.values import NONE, Arguments, Dict, External, Obj, Value, atoms
from fsdplint.training import facts, modules, unmodelled
from fsdplint.training.objects import Checkpoints, Future, Loaded, Module, Optim, StateDict, Weights, Wrapped, Wrapping
from fsdplint.training.trace import Trace
from fsdplint_rules import heuristics
from fsdplint_rules.facts import How, KeyRead, Use, Wait, Wrapper
from fsdplint_rules.places import Site

_MAY_SHARD = re.compile(r"shard|parallel|fsdp|wrap|distribut|partition|prepare|set_?up|init|apply", re.IGNORECASE)
_MAY_TRAIN = re.compile(r"^(fit|launch|run$|main$)|Trainer")


def loaded_in(value: Value) -> Loaded | None:
    """The load that returned or filled it."""
    role = value.role if isinstance(value, Obj | Dict) else None
    return role if isinstance(role, Loaded) else role.loaded if isinstance(role, StateDict) else None


def escape(run: Trace, value: Value, site: Site | None, reshapes: bool) -> None:
    role = value.role if isinstance(value, Obj) else None
    loaded = loaded_in(value)
    if loaded is not None:
        run.emit(KeyRead(run.at(site), loaded.load, loaded.keys))
    if isinstance(role, Future):
        run.emit(Wait(run.at(site), role.id, escaped=True))
    elif isinstance(role, Checkpoints):
        # The state may hold the object that holds this Checkpointer.
        state, role.state = role.state, None
        escapes.escape(run, state.value if state else NONE, site, reshapes=False)
        role.state = state
    elif isinstance(value, Wrapped) or not (role is None or isinstance(role, Weights)):
        for when, thing in facts.of(run, value):
            if thing is not None:
                run.emit(Use(run.at(site, when), thing, How.ESCAPE))
    if reshapes and isinstance(role, Optim):
        role.repointed = run.number()
    if reshapes and isinstance(role, Module) and isinstance(value, Obj):
        for view in modules.views(run, value):
            if view.model.wrapper is Wrapper.NONE:
                role.wraps.insert(0, (view.when, Wrapping(None, escaped_at=site)))


def may_delegate(run: Trace, name: str, arguments: Arguments) -> bool:
    """Whether a call that is not followed may hand the job to another library."""
    callee = arguments.callee
    if not isinstance(callee, External) and not (isinstance(callee, Obj) and callee.owner and not callee.owner.cls):
        return False
    if _MAY_TRAIN.search(name):
        return True
    foreign = isinstance(callee, External) and callee.name.partition(".")[0] not in run.library.packages
    return foreign and (bool(_MAY_SHARD.search(name)) or any(map(modules.net_of, arguments.all())))


def settle(run: Trace, name: str, arguments: Arguments) -> None:
    """Once it is known what a model escaped to, take back that it may have been sharded there."""
    for value in arguments.all() if _MAY_SHARD.search(name) else ():
        for option in atoms(value):
            if isinstance(option, Obj) and option.role is None:
                option.attrs.pop(unmodelled.Fresh, None)
    nets = [net for value in arguments.all() for net in map(modules.net_of, atoms(value)) if net and net.wraps]
    own = nets and (run.index.name_reach(name) or run.index.method_reach(name))
    if nets and not own and heuristics.ONLY_SHARDERS_SHARD(name.isidentifier() and not _MAY_SHARD.search(name)):
        for net in nets:
            net.wraps[:] = [(when, wrapping) for when, wrapping in net.wraps if wrapping.escaped_at != arguments.site]
