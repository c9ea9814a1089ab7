"""What a program does to its models, optimizers and schedulers."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from fsdplint_rules.facts.events import Event
from fsdplint_rules.facts.things import (
    Layout,
    Model,
    Optimizer,
    Scheduler,
    State,
    Stateful,
    Thing,
)
from fsdplint_rules.places import Site


@dataclass(frozen=True)
class Restore(Event):
    """State is put into a live object."""

    target: Model | Optimizer | Scheduler | Stateful | None
    state: State | None = None  # when it comes straight from a live object
    load: int | None = None  # when it comes from a `Load`, unchanged
    keys: tuple[str | int | None, ...] = ()  # the entry of that load
    via: str = "load_state_dict"  # "load_state_dict", "setter" (DCP's or FSDP's converters) or "framework"
    expects: Layout | None = None
    strict: bool | None = True
    result_dropped: bool = False
    broadcast: bool = False  # rank 0's copy is sent to the others
    state_site: Site | None = None  # the argument that holds the state
    frozen: bool = False  # the target is a module that does not train
    tested: bool = False  # the program has asked which keys the state has, and got here by the answer


@dataclass(frozen=True)
class Build(Event):
    value: Optimizer | Scheduler


@dataclass(frozen=True)
class Step(Event):
    value: Optimizer | Scheduler


@dataclass(frozen=True)
class Backward(Event):
    """A backward pass, after which FSDP1's root is sharded again."""


@dataclass(frozen=True)
class Snapshot(Event):
    state: State


class How(enum.Enum):
    FORWARD = "forward"  # a model is called
    METHOD = "method"  # a model method that computes but is not `forward`, such as `generate`; see `Use.name`
    COPY = "copy"  # a model is deep-copied or averaged
    CLIP = "clip"  # a model's gradients go to the stock `clip_grad_norm_`
    READ = "read"  # a parameter is read outside a forward
    INDEX = "index"  # a fixed entry of a state is read, deleted or popped with no default; `name` says which
    FILTER = "filter"  # a state's keys are matched against `named_parameters()` names, which hold the segment `name`
    GATHER_OPTIMIZER = "gather optimizer"  # fairscale's `gather_full_optim_state_dict`
    SCALE = "scale"  # a gradient scaler that may be enabled scales a loss
    INITIALIZE = "initialize"  # a model's parameters are given starting values
    SEED = "seed"  # a random generator's state is set
    ESCAPE = "escape"  # it goes to code that the analysis does not follow, which may do anything with it


@dataclass(frozen=True)
class Use(Event):
    value: Thing
    how: How
    name: str = ""


@dataclass(frozen=True)
class Policy:
    """An FSDP1 wrap policy."""

    # "valid"; "called" (a policy function's result); "bare" (a function that still needs arguments);
    # "collection" (classes where a callable belongs); "class", "names" or "unset" (a class, strings or None
    # as the layer set)
    form: str = "valid"
    matches: bool | None = None  # it selects at least one layer
    site: Site | None = None


@dataclass(frozen=True)
class Wrap(Event):
    model: Model  # as it is after the wrap
    call: str = ""
    policy: Policy | None = None
    use_orig_params: bool | None = None
    setting_site: Site | None = None  # where `use_orig_params` was set, when not in this call
    syncs: bool | None = None  # rank 0's weights are sent to all ranks
    frozen_site: Site | None = None  # where part of a unit was frozen
    mixed_unit: bool | None = None  # one unit holds both frozen and trainable parameters
    result_dropped: bool = False  # a framework's wrapper was returned and not kept
    handle: int | None = None
    unreachable: tuple[int, ...] = ()  # optimizers that were built earlier, and that nothing refers to any more


@dataclass(frozen=True)
class Stage(Event):
    """A module becomes one stage of a pipeline, so the rest of the model is on other ranks."""

    model: Model


@dataclass(frozen=True)
class Tie(Event):
    """A parameter with two names in a wrapped model. `at` is the wrap."""

    model: Model
    names: tuple[str, str]
    split: bool | None = None  # the names lie in different units
    tie_site: Site | None = None
    policy_site: Site | None = None
    path: str = ""


@dataclass(frozen=True)
class Ignored(Event):
    """A layer or parameter that the wrap leaves alone, so nothing averages its gradients."""

    model: Model
    name: str
    trains: bool | None = None
    path: str = ""
