"""Objects that come from outside the analysed code, but whose library class is known."""

from __future__ import annotations

from dataclasses import replace

from fsdplint.analysis import nets, texts
from fsdplint.analysis.effects import plans
from fsdplint.analysis.roles import Optim, Runner, Sched, Wrapping
from fsdplint.analysis.run import Run
from fsdplint.analysis.values import Arguments, External, Obj, Value, Wrapped
from fsdplint_rules.conditions import Condition
from fsdplint_rules.facts import Framework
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


def instance(run: Run, value: Obj, cls: External, row: Row) -> Value:
    if row.effect == "path":
        return replace(texts.text_of(run, value), is_path=True)
    if row.effect == "wrap" and "torch.nn.Module" in row.bases and value.cls is None:
        return wrapper_around_unknown(run, row, None)
    if row.effect == "module":
        nets.promote(run, value)
    elif row.effect == "optimizer":
        value.role = Optim(run.number(), None, stepped=None)
    elif row.effect == "scheduler":
        value.role = Sched(run.number(), None, positioned=None)
    elif row.effect in _FRAMEWORKS:
        framework = _FRAMEWORKS[row.effect]
        value.role = Runner(run.number(), plans.from_outside(run, framework), framework)
    elif row.effect not in ("new", "callback"):
        return value
    value.kind, value.taint = cls.name, 0
    return value


def of_kind(run: Run, kind: str, name: str = "") -> Value:
    row = run.library.row(kind)
    return instance(run, run.unknown(name=name), External(kind), row) if row else run.unknown()


def wrapper_around_unknown(run: Run, row: Row, site: Site | None) -> Wrapped:
    inner = run.unknown()
    nets.promote(run, inner)
    wrapping = Wrapping(plans.WRAPPERS[row.options["wrapper"]], site, when=run.pc)
    inner.role.wraps.append((run.pc, wrapping))
    return plans.shell_for(inner, wrapping)


def as_wrapper(run: Run, value: Obj, row: Row, when: Condition, site: Site | None) -> None:
    """Where a condition holds, an unknown object is this wrapper."""
    net = nets.net_of(value)
    if (value.role is None or (net is not None and not net.plain)) and "torch.nn.Module" in row.bases:
        before, run.pc = run.pc, when
        value.refined = ((when, wrapper_around_unknown(run, row, site)), *value.refined)
        run.pc = before


def hook_arguments(run: Run, receiver: Obj, name: str, unseen: Arguments) -> Arguments:
    """Lightning gives every hook of a callback the trainer and the module."""
    row = run.library.row(receiver.kind) if receiver.kind else None
    if row and row.effect == "callback" and (name.startswith("on_") or name in ("setup", "teardown")):
        return unseen.after(of_kind(run, TRAINER), of_kind(run, LIGHTNING_MODULE))
    return unseen
