"""Answers `isinstance` and `hasattr` for models, wrappers and tensors."""

from __future__ import annotations

from fsdplint.interpreter import classes, instances, predicates
from fsdplint.interpreter.values import SHARED, Class, Dict, External, Obj, Seq, Value, taint_of
from fsdplint.training import modules
from fsdplint.training.objects import Module, Optim, Sched, StateDict, Weights, Wrapped
from fsdplint.training.trace import Trace
from fsdplint_rules import wrappers
from fsdplint_rules.conditions import ALWAYS, NEVER, Condition, any_of
from fsdplint_rules.facts import Layout, Wrapper

_DTENSOR = "torch.distributed.tensor.DTensor"
_OF_WRAPPERS = (*wrappers.ATTRIBUTES, "clip_grad_norm_")


def is_instance(run: Trace, value: Value, cls: Class | External) -> Condition | bool | None:
    role = value.role if isinstance(value, Obj) else None
    if isinstance(role, StateDict) and not role.part:
        return predicates.known(classes.short_name(cls) in instances.MAPPINGS)
    if isinstance(cls, Class):
        return NEVER if isinstance(value, Wrapped) and value.prefix is not None else None
    row, builtin = run.library.row(cls.name), cls.name.startswith("builtins.")
    if cls.name == _DTENSOR:
        return _is_sharded_tensor(run, value) or False
    if row and row.effect == "marker":
        return _under_fsdp2(run, value) or False
    if isinstance(value, Wrapped):
        return predicates.known(cls.name in run.library.lineage(value.kind)) if row or builtin else None
    if isinstance(value, Obj) and value.kind and cls.name in run.library.lineage(value.kind):
        return False if isinstance(role, Optim) and not role.sure else None
    if builtin and isinstance(role, Module | Optim | Sched):
        return NEVER
    if isinstance(role, Optim | Sched) and row and row.effect in ("wrap", "shell", "module"):
        return NEVER
    if isinstance(role, Module) and row and (row.effect in ("optimizer", "scheduler") or "stateful" in row.options):
        return None if "torch.nn.Module" in run.library.lineage(cls.name) else NEVER
    if isinstance(role, Module) and row and row.effect in ("wrap", "shell"):
        return NEVER if _shows_its_wraps(role) and (role.parent is None or not role.root.wraps) else False
    return None


def _shows_its_wraps(net: Module) -> bool:
    """Otherwise unknown code or a framework may have put a wrapper around it, under the same name."""
    return bool(net.plain or net.wraps) and all(wrapping.wrapper for _, wrapping in net.wraps)


def _stays_bare(net: Module) -> bool:
    """FSDP1 puts wrappers around the parts of what it is given."""
    above = (wrapping.wrapper for owner in list(net.upwards())[1:] for _, wrapping in owner.wraps)
    return net.parent is None or (net.root.plain and all(wrapper and not wrapper.flat for wrapper in above))


def _under_fsdp2(run: Trace, model: Value) -> Condition | None:
    """Under tensor parallelism alone, it depends on the plan which parameters are DTensors."""
    views = modules.views(run, model)
    if views and all(view.model.wrapper is not None and not view.model.tensor_parallel for view in views):
        return any_of(view.when for view in views if view.model.wrapper is Wrapper.FSDP2)
    return None


def _is_sharded_tensor(run: Trace, value: Value) -> Condition | None:
    role = value.role if isinstance(value, Obj) else None
    if role is None and taint_of(value) & SHARED:
        return NEVER  # it was gathered
    if isinstance(role, StateDict) and role.part == "tensor" and role.state.layout is not None:
        return predicates.known(role.state.layout is Layout.SHARDED)
    return _under_fsdp2(run, role.model) if isinstance(role, Weights) else None


def has(run: Trace, value: Value, name: str) -> Condition | None:
    if isinstance(value, Wrapped):
        if modules.is_inner_name(value, name) or run.library.member(value.kind, name):
            return ALWAYS
        hidden = value.prefix == wrappers.PARALLEL.prefix and name in _OF_WRAPPERS
        return NEVER if hidden else instances.has(run, value.inner, name)
    if not isinstance(value, Obj):
        return NEVER if isinstance(value, Dict | Seq) and "state_dict" in name else None
    if name in ("full_tensor", "to_local", "_local_tensor"):
        return _is_sharded_tensor(run, value)
    row = run.library.row(value.kind or "")
    if name in ("state_dict", "load_state_dict") and row and "stateful" in row.options:
        return ALWAYS
    if name in _OF_WRAPPERS and (isinstance(value.role, Optim | Sched) or (row and "stateful" in row.options)):
        return NEVER
    if name in _OF_WRAPPERS and value.built and value.cls and not (value.role or value.cls.opaque):
        return (
            None
            if name in value.attrs or classes.find(run, value.cls, "__getattr__")
            else predicates.known(bool(classes.find(run, value.cls, name)))
        )
    if name in _OF_WRAPPERS and isinstance(net := value.role, Module) and name not in value.attrs:
        own = value.cls and classes.find(run, value.cls, name)
        return NEVER if _shows_its_wraps(net) and _stays_bare(net) and not own else None
    return None
