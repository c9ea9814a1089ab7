"""What a program holds, as it is at the moment of an event. `None` always means unknown."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field

from fsdplint_rules.conditions import ALWAYS, NEVER, Condition
from fsdplint_rules.places import Site


@dataclass(frozen=True)
class At:
    """Where, when and on which ranks an event happens."""

    site: Site | None = None  # the call
    when: Condition = ALWAYS
    order: int = 0  # events of one run count up
    chain: tuple[Site, ...] = ()  # the calls that lead here, outermost first
    guards: tuple[Site, ...] = ()  # the rank tests in force (test expressions or decorators), outermost first
    loops: tuple[int, ...] = ()  # the enclosing loops, outermost first; a body is followed once
    entry: int = 0  # the entry point; order says nothing about events of different entries
    whole: bool = True  # the entry is a program's start, so no unseen caller acts before or after it
    assumptions: tuple[str, ...] = ()  # what was guessed to get here; a finding that rests on one is a warning
    guarded: Site | None = None  # of `chain` and `site`, the call in the function that holds the innermost guard


class Wrapper(enum.Enum):
    """How a model's parameters are spread over the ranks."""

    NONE = "no wrapper"
    DDP = "DDP"  # also FSDP1 with NO_SHARD
    FSDP1 = "FSDP1"
    FSDP2 = "FSDP2"
    FAIRSCALE = "fairscale's FSDP"
    DEEPSPEED = "DeepSpeed"  # stages 0 to 2, or an unknown stage
    ZERO3 = "DeepSpeed ZeRO-3"

    @property
    def flat(self) -> bool:
        """Parameters are whole only while the wrapper gathers them."""
        return self in (Wrapper.FSDP1, Wrapper.FAIRSCALE)

    @property
    def sharded(self) -> bool:
        return self.flat or self in (Wrapper.FSDP2, Wrapper.ZERO3)


class Framework(enum.Enum):
    FABRIC = "Fabric"
    LIGHTNING = "Lightning's Trainer"
    ACCELERATE = "Accelerate"
    TRANSFORMERS = "Transformers' Trainer"


class Layout(enum.Enum):
    FULL = "full"  # whole tensors
    SHARDED = "sharded"  # DTensors or ShardedTensors: one rank's part, which DCP can put together
    FLAT = "flat"  # plain tensors that hold one rank's slice and do not say so


@dataclass(frozen=True)
class Model:
    """One reference to a module."""

    id: int  # the same for a module, its wrappers and its children
    wrapper: Wrapper | None = None
    bypassed: bool = (
        False  # the reference is inside an FSDP1, DDP or DeepSpeed wrapper: `.module`, an old alias, a child
    )
    gathered: bool = False  # inside `summon_full_params` or the like
    child: bool = False  # a submodule rather than the root
    nested: bool | None = None  # the wrap makes units below the root
    prefix: str | None = None  # what wrappers put before this reference's state dict keys: "", "module.", "_orig_mod."
    framework: Framework | None = None  # who applied the wrapper
    wrap_site: Site | None = None
    config_site: Site | None = None  # the line of a config or launch script that chose the wrapper
    has_parameters: bool | None = None  # False for a loss or an activation
    site: Site | None = None  # where it was built
    tensor_parallel: bool = False  # its parameters are DTensors, as under FSDP2, but no FSDP2 unit holds them
    by_default: bool = False  # nothing in view chooses the wrapper, so it is DDP; a launch may choose another
    copy: bool = False  # it began as a copy of another model, as a moving average does
    class_name: str = field(default="", compare=False)
    parts: tuple[tuple[str, str], ...] = field(default=(), compare=False)  # each submodule's attribute and class
    unlikely: bool = False  # the flags on this path go with another wrapper than the one that it has here


@dataclass(frozen=True)
class Optimizer:
    id: int  # the same through a framework's wrapper
    model: Model | None = None
    framework: Framework | None = None  # this reference is that framework's wrapper
    stale: bool | None = None  # it holds parameters that the model no longer has
    stale_site: Site | None = None  # the call that replaced them
    stepped: bool | None = None
    has_state: bool | None = None  # its class keeps moments; False for SGD without momentum
    class_name: str | None = None
    site: Site | None = None  # where it was built


@dataclass(frozen=True)
class Scheduler:
    id: int
    optimizer: Optimizer | None = None
    class_name: str | None = None  # without its module: "CyclicLR"
    positioned: bool | None = False  # built with `last_epoch`, so it needs no saved state
    site: Site | None = None
    keeps_rate: bool = False  # its first factor is 1, so its constructor leaves the rate as it is


@dataclass(frozen=True)
class Stateful:
    """Any other object with `state_dict` and `load_state_dict`."""

    id: int
    kind: str = "object"  # "gradient scaler", "data loader" or "object"
    class_name: str | None = None
    site: Site | None = None


@dataclass(frozen=True)
class State:
    """A state dict, or tensors taken from a model."""

    id: int
    owner: Model | Optimizer | Scheduler | Stateful | None = None  # as it was when the state was taken
    layout: Layout | None = None
    source: str = "state_dict"  # "state_dict" (the owner's method), "getter" (DCP, FSDP, a framework), "parameters"
    live: bool | None = None  # it shares memory with its owner, so training changes it
    copied: bool = False  # the program copied it on purpose
    empty_on: Condition = NEVER  # the ranks on which it is empty
    prefix: str | None = None  # as `Model.prefix`; unknown once the keys were rewritten
    taken: At | None = None


@dataclass(frozen=True)
class Parameter:
    """One parameter, read from a module by name."""

    name: str
    model: Model | None = None
    excluded_site: Site | None = None  # the policy that leaves its layer out
    excluded: bool = False


@dataclass(frozen=True)
class Foreign:
    """A value that pickles, but that `torch.load(weights_only=True)` rejects."""

    type_name: str  # qualified: "argparse.Namespace"
    pickles: bool = True  # False when even the save fails: a lambda, a lock, an open file
    holds_objects: bool = field(default=False, compare=False)  # an attribute is seen to be no plain data either
    site: Site | None = field(default=None, compare=False)  # where it, or the parser that made it, was built


@dataclass(frozen=True)
class PerRank:
    """A plain value that differs by rank."""

    what: str  # "RNG state" or "data position"


@dataclass(frozen=True)
class Plain:
    """A number, a string or an empty container; or a `"value"` of any type that is no model, optimizer or scheduler."""

    type_name: str


Thing = Model | Optimizer | Scheduler | Stateful | State | Parameter | Foreign | PerRank | Plain


@dataclass(frozen=True)
class Item:
    """One leaf of a payload. A value that differs by flag gives one item per alternative."""

    value: Thing | None
    path: str = "state"  # for people: `state["hparams"]["net"].layers[5]`
    keys: tuple[str | int | None, ...] = ()  # from the payload down to it; empty for the payload itself
    site: Site | None = None  # the expression that put it there
    when: Condition = ALWAYS
    keyed_by_rank: bool | None = False  # one of its keys holds the rank
    hparam: bool = False  # recorded by `save_hyperparameters`: `site` is that call and `keys[1]` the argument's name
    inside: bool = False  # it is returned by the `state_dict` method of a stateful object in the payload
    reused: bool = False  # the program also takes it out of its container, as in `state["scheduler"].step()`
    made_from: tuple[Thing, ...] | None = None  # of an unknown value: all the live state in it; the rest was loaded
