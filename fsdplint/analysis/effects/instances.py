"""Answers `isinstance` and `hasattr`."""

from __future__ import annotations

from fsdplint.analysis import classes, hints, logic, nets
from fsdplint.analysis.effects import assumed
from fsdplint.analysis.roles import Net, Optim, Sched, Snap, Weights
from fsdplint.analysis.run import Run
from fsdplint.analysis.values import SHARED, Class, Const, Dict, External, Obj, Seq, Text, Value, Wrapped, taint_of
from fsdplint_rules.conditions import ALWAYS, NEVER, Condition, any_of
from fsdplint_rules.facts import Layout, Wrapper
from fsdplint_rules.places import Site

_DTENSOR = "torch.distributed.tensor.DTensor"
_MAPPINGS = ("dict", "Dict", "Mapping", "MutableMapping", "OrderedDict")
_WRAPPER_ATTRIBUTES = ("module", "_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module", "clip_grad_norm_")


def is_instance(run: Run, value: Value, cls: Value, site: Site) -> Condition:
    cls = run.narrow(cls)
    answer = _decide(run, value, cls) if isinstance(cls, Class | External) else None
    if answer is not None:
        return answer
    name = classes.short_name(cls) if isinstance(cls, Class | External) else ""
    row = run.library.row(cls.name) if isinstance(cls, External) else None
    label = row.options.get("wrapper", name) if row else name
    recipe = ("isinstance", logic.key_of(run, value), logic.key_of(run, cls))
    fresh = recipe not in run.tests.by_recipe
    test = run.tests.new(recipe, name=label.removesuffix("1"))
    if fresh and row and row.effect == "wrap" and isinstance(value, Obj) and isinstance(cls, External):
        assumed.as_wrapper(run, value, row, test, site)
    return test


def _decide(run: Run, value: Value, cls: Class | External) -> Condition | None:
    name = classes.short_name(cls)
    row = run.library.row(cls.name) if isinstance(cls, External) else None
    if isinstance(value, Const):
        plain = isinstance(cls, External) and cls.name.startswith("builtins.")
        return logic.known(name in (base.__name__ for base in type(value.value).__mro__)) if plain or row else None
    if isinstance(value, Dict) or (isinstance(value, Obj) and isinstance(value.role, Snap) and not value.role.part):
        return logic.known(name in _MAPPINGS)
    if isinstance(value, Seq):
        return logic.known(name in (value.kind, value.kind.title(), "Sequence", "Iterable"))
    if isinstance(value, Text):
        return logic.known(value.is_path == (name != "str")) if name in ("str", "Path") and value.is_path else None
    if isinstance(cls, External) and cls.name == _DTENSOR:
        return _is_sharded_tensor(run, value)
    if row and row.effect == "marker":
        views = nets.views(run, value)
        known = views and all(view.model.wrapper is not None for view in views)
        return any_of(view.when for view in views if view.model.wrapper is Wrapper.FSDP2) if known else None
    if isinstance(value, Wrapped):
        if isinstance(cls, External) and (row or cls.name.startswith("builtins.")):
            return logic.known(cls.name in run.library.lineage(value.kind))
        return NEVER if isinstance(cls, Class) and value.prefix is not None else None
    return _of_object(run, value, cls) if isinstance(value, Obj) else None


def _of_object(run: Run, value: Obj, cls: Class | External) -> Condition | None:
    if isinstance(cls, Class):
        if value.cls is not None and cls in classes.lineage(run, value.cls):
            return ALWAYS
        return NEVER if value.built and not (value.cls and value.cls.opaque) else None
    if value.kind and cls.name in run.library.lineage(value.kind):
        return None if isinstance(value.role, Optim) and not value.role.sure else ALWAYS
    if cls.name.startswith("builtins.") and isinstance(value.role, Net | Optim | Sched):
        return NEVER
    row = run.library.row(cls.name)
    if isinstance(value.role, Net) and row and row.effect in ("wrap", "shell"):
        # Unknown code or a framework may have put a wrapper around it, under the same name.
        wraps = [wrapping for _, wrapping in value.role.wraps]
        seen = (value.role.plain or wraps) and all(wrapping.wrapper for wrapping in wraps)
        return NEVER if seen and (value.role.parent is None or not value.role.root.wraps) else None
    return NEVER if value.built and row and not (value.cls and value.cls.opaque) and value.kind else None


def _is_sharded_tensor(run: Run, value: Value) -> Condition | None:
    role = value.role if isinstance(value, Obj) else None
    if role is None and taint_of(value) & SHARED:
        return NEVER  # it was gathered
    if isinstance(role, Snap) and role.part == "tensor" and role.state.layout is not None:
        return logic.known(role.state.layout is Layout.SHARDED)
    views = nets.views(run, role.model) if isinstance(role, Weights) else []
    if views and all(view.model.wrapper is not None for view in views):
        return any_of(view.when for view in views if view.model.wrapper is Wrapper.FSDP2)
    return None


def has(run: Run, value: Value, name: str) -> Condition:
    answer = _has(run, value, name)
    if answer is None:
        return run.tests.new(("has", logic.key_of(run, value), name), hints.name_taint(name), name)
    return answer


def _has(run: Run, value: Value, name: str) -> Condition | None:
    if isinstance(value, Const):
        return logic.known(hasattr(value.value, name))
    if isinstance(value, Wrapped):
        if nets.is_inner_name(value, name) or run.library.member(value.kind, name):
            return ALWAYS
        return _has(run, value.inner, name) if value.prefix != "module." or name not in _WRAPPER_ATTRIBUTES else NEVER
    if not isinstance(value, Obj):
        return NEVER if isinstance(value, Dict | Seq) and "state_dict" in name else None
    if name in ("full_tensor", "to_local", "_local_tensor"):
        return _is_sharded_tensor(run, value)
    if value.cls is not None and classes.find(run, value.cls, name):
        return ALWAYS
    if value.kind and run.library.member(value.kind, name):
        return ALWAYS
    if (
        name in ("state_dict", "load_state_dict")
        and (row := run.library.row(value.kind or ""))
        and "stateful" in row.options
    ):
        return ALWAYS
    if name in _WRAPPER_ATTRIBUTES and isinstance(net := value.role, Net) and name not in value.attrs:
        seen = (net.plain or net.wraps) and all(wrapping.wrapper for _, wrapping in net.wraps)
        return NEVER if seen and net.parent is None else None
    stored = value.attrs.get(name)
    return ALWAYS if stored is not None and value.built and not hints.is_unknown(stored) else None
