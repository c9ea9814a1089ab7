"""Objects that come from outside the analysed code, but whose library class is known."""

from __future__ import annotations

from dataclasses import replace

from fsdplint.interpreter import strings
from fsdplint.interpreter.values import PLAIN, Arguments, External, Obj, Value
from fsdplint.training import modules, plans
from fsdplint.training.objects import Module, Optim, Runner, Sched, Wrapped, Wrapping
from fsdplint.training.trace import Trace
from fsdplint_rules import versions
from fsdplint_rules.conditions import Condition
from fsdplint_rules.facts import Framework, Job
from fsdplint_rules.library import Row
from fsdplint_rules.places import Site

TRAINER = "lightning.pytorch.Trainer"
LIGHTNING_MODULE = "lightning.pytorch.LightningModule"
_FRAMEWORKS = {
    "fabric": Framework.FABRIC,
    "trainer": Framework.LIGHTNING,
    "accelerator": Framework.ACCELERATE,
    "hf_trainer": Framework.TRANSFORMERS,
    "plugin": Framework.TRANSFORMERS,
}


def instance(run: Trace, value: Obj, cls: External, row: Row) -> Value:
    if row.effect == "path":
        return replace(strings.text_of(run, value), is_path=True)
    if row.effect == "wrap" and "torch.nn.Module" in row.bases and value.cls is None:
        return wrapper_around_unknown(run, row, None)
    if row.effect == "module":
        modules.promote(run, value)
    elif row.effect == "optimizer":
        value.role = Optim(run.number(), None, stepped=None)
    elif row.effect == "scheduler":
        value.role = Sched(run.number(), None, positioned=None)
    elif row.effect in _FRAMEWORKS:
        framework = _FRAMEWORKS[row.effect]
        value.role = Runner(run.number(), plans.from_outside(run, framework), framework)
    elif row.effect not in ("new", "callback", "checkpointer"):
        return value
    if row.options.get("data") and value.cls is None:
        value.made_of = PLAIN
    value.kind, value.taint = cls.name, 0
    return value


def of_kind(run: Trace, kind: str, name: str = "") -> Value:
    row = run.library.row(kind)
    return instance(run, run.unknown(name=name), External(kind), row) if row else run.unknown()


def wrapper_around_unknown(run: Trace, row: Row, site: Site | None) -> Wrapped:
    inner = run.unknown()
    modules.promote(run, inner)
    wrapping = Wrapping(plans.WRAPPERS[row.options["wrapper"]], site, when=run.pc)
    assert isinstance(inner.role, Module)
    inner.role.wraps.append((run.pc, wrapping))
    return plans.shell_for(inner, wrapping)


def as_wrapper(run: Trace, value: Obj, row: Row, when: Condition, site: Site | None) -> None:
    """Where a condition holds, an unknown object is this wrapper."""
    net = modules.net_of(value)
    if (value.role is None or (net is not None and not net.plain)) and "torch.nn.Module" in row.bases:
        with run.under(when):
            value.refined = ((when, wrapper_around_unknown(run, row, site)), *value.refined)


def keep_apart(value: Obj, row: Row, when: Condition) -> None:
    """Code that sorts an unknown object by class uses it as a module in one arm, which says nothing of the others."""
    if value.role is None and value.kind is None and value.cls is None:
        other = ~when if row.name == modules.MODULE else when if "stateful" in row.options else None
        if other is not None:
            value.refined = (*value.refined, (other, replace(value, refined=())))


def hook_arguments(run: Trace, receiver: Obj, name: str, unseen: Arguments) -> Arguments:
    """A framework gives every hook of a callback the same first arguments."""
    rows = filter(None, map(run.library.row, run.library.lineage(receiver.kind) if receiver.kind else ()))
    kinds = next((row.options["receives"] for row in rows if "receives" in row.options), ())
    is_hook = name.startswith("on_") or name in ("setup", "teardown")
    return unseen.after(*(of_kind(run, kind) for kind in kinds if is_hook))


def is_dropped_hook(run: Trace, receiver: Obj, name: str) -> bool:
    """No version of Lightning that the project allows still calls it."""
    rows = filter(None, map(run.library.row, run.library.lineage(receiver.kind) if receiver.kind else ()))
    if not any(name in row.options.get("dropped", ()) for row in rows):
        return False
    job = Job(run.evidence.versions_for(run.file))
    return versions.exposure(job, {"lightning": "<2"}) is versions.Exposure.RULED_OUT
