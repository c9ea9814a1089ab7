"""What a program has a framework do, and the settings that it gives."""

from __future__ import annotations

from dataclasses import dataclass

from fsdplint_rules.facts.events import Event
from fsdplint_rules.facts.things import (
    Framework,
    Model,
    Optimizer,
    Wrapper,
)
from fsdplint_rules.places import Site


@dataclass(frozen=True)
class Logged(Event):
    """A metric given to Lightning's `log`."""

    key: str


@dataclass(frozen=True)
class TrainerBuilt(Event):
    """A Lightning Trainer."""

    handle: int
    wrapper: Wrapper | None = None
    custom_policy: bool | None = None
    policy_site: Site | None = None
    clips_by_norm: bool | None = None
    averaging: Site | None = None  # a weight-averaging callback
    averaging_name: str | None = None  # its class
    monitors: tuple[tuple[str, Site | None], ...] = ()  # the metrics that decide when to save
    clip_site: Site | None = None  # of `gradient_clip_val`, which may be in a config


@dataclass(frozen=True)
class TrainerRun(Event):
    """`fit`, `validate`, `test` or `predict`."""

    trainer: TrainerBuilt
    stage: str
    model: Model | None = None  # before this call wraps it
    fitted: Site | None = None  # an earlier `fit` of the same instance
    rebuilt: Site | None = None  # where `configure_model` builds or shards layers during this call
    resumes: bool | None = None  # it has a `ckpt_path`
    wraps_itself: bool | None = None  # the model makes its own units
    clips_itself: bool | None = None  # the model overrides `configure_gradient_clipping`


@dataclass(frozen=True)
class Prepare(Event):
    """One call of Accelerate's `prepare`, `prepare_model` or `prepare_optimizer`."""

    handle: int
    method: str
    wrapper: Wrapper | None = None
    models: tuple[Model, ...] = ()
    optimizers: tuple[Optimizer, ...] = ()
    complete: bool = True  # every argument was understood


@dataclass(frozen=True)
class Pretrained(Event):
    """A `from_pretrained` model, loaded after Accelerate's start."""

    model: Model
    ram_efficient: bool | None = None  # only rank 0 reads the weights
    setting_site: Site | None = None


@dataclass(frozen=True)
class Handover(Event):
    """An object given to a Trainer or a Fabric."""

    receiver: Framework
    receiver_package: str  # "lightning.pytorch", "pytorch_lightning", "lightning.fabric" or "lightning_fabric"
    role: str  # "strategy", "callback" or "model"
    class_name: str
    package: str
    import_site: Site | None = None  # the statement that imports the class


@dataclass(frozen=True)
class Option:
    """One setting as it was written, in a file or in a call."""

    key: str
    value: object = None  # plain data; for a mapping see `children`
    known: bool = True  # the value is a constant
    key_site: Site | None = None
    value_site: Site | None = None
    children: tuple[Option, ...] | None = None
    complete: bool = True  # `children` is all of the mapping


@dataclass(frozen=True)
class Configured(Event):
    """Settings, as one reader gets them."""

    reader: str  # a table in the settings models: "launcher", "trainer", "plugin", "axolotl"
    options: tuple[Option, ...]
    complete: bool = True
    launcher: tuple[Option, ...] = ()  # the launcher's settings that this script runs under
