"""What a program does. The linter derives these from source and the guard from live objects.

An event on a value that differs by flag is emitted once per alternative, each under its own `at.when`.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass

from fsdplint_rules.facts.things import (
    At,
    Framework,
    Item,
    Layout,
    Model,
    Optimizer,
    Path,
    Scheduler,
    State,
    Stateful,
    Thing,
    Wrapper,
)
from fsdplint_rules.places import Site


class Sink(enum.Enum):
    """Who writes or reads a payload."""

    TORCH = "torch.save"  # pickles it as it is; also `pickle.dump` and `accelerator.save`
    TENSORS = "safetensors"  # takes tensors only; also `save_pretrained` and `save_16bit_model`
    DCP = "dcp"  # calls `state_dict` on stateful objects, and puts sharded tensors together
    FABRIC = "fabric"  # converts stateful objects at the top level only
    LIGHTNING = "lightning"  # a Trainer checkpoint; the items are the recorded hyperparameters
    ACCELERATE = "accelerate"  # `save_state`; the items are the prepared and registered objects
    TRANSFORMERS = "transformers"  # `Trainer.save_model`
    GUARD = "guard"


@dataclass(frozen=True)
class Event:
    at: At


@dataclass(frozen=True)
class Save(Event):
    sink: Sink
    items: tuple[Item, ...] = ()
    path: Path | None = None
    call: str = ""  # for people: "torch.save", "fabric.save"
    collective: bool = False  # every rank takes part
    wrapper: Wrapper | None = None  # the strategy of the framework that saves
    layout: Layout | None = None  # FULL is one file, SHARDED a directory
    layout_site: Site | None = None  # the setting that chose it
    handle: int | None = None  # the framework object that saves
    future: int | None = None  # set for an asynchronous save; `Wait` and `Use` refer to it
    result_dropped: bool = False
    own_group: bool | None = None  # it has a process group apart from training's
    complete: bool = True  # `items` is everything in the payload


@dataclass(frozen=True)
class NonFinite(Event):
    """A weight, or an optimizer's moment, that is saved with NaN or infinity in it. Source cannot show this."""

    path: str  # of the tensor, for people
    nan: bool  # otherwise it is only infinite


@dataclass(frozen=True)
class Load(Event):
    id: int
    sink: Sink
    items: tuple[Item, ...] = ()  # the template that is filled in place, if the call takes one
    path: Path | None = None
    call: str = ""
    weights_only: bool | None = None  # True also when left to a default that is True from torch 2.6
    explicit: bool = False  # the call itself sets `weights_only`
    wrapper: Wrapper | None = None
    layout: Layout | None = None  # what it expects; `torch.load` and `load_from_checkpoint` expect FULL
    handle: int | None = None
    template_site: Site | None = None  # the template argument


@dataclass(frozen=True)
class KeyRead(Event):
    """The program takes an entry out of what a load returned or filled. `at.site` is the subscript."""

    load: int
    keys: tuple[str | int | None, ...]  # empty when the whole of it goes where the analysis cannot follow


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


@dataclass(frozen=True)
class Build(Event):
    value: Optimizer | Scheduler


@dataclass(frozen=True)
class Step(Event):
    value: Optimizer | Scheduler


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
    # "collection" (classes where a callable belongs); "class" or "names" (a class, or strings, as the layer set)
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


@dataclass(frozen=True)
class Collective(Event):
    """A call that returns only when every rank of the job has made it. Calls on subgroups are not facts."""

    op: str  # calls with one `op` can meet each other: "barrier", "broadcast", "state_dict", "forward"; "?" meets any
    call: str = ""
    model: Model | None = None  # set when the call communicates only because of this model's wrapper
    wrapper_site: Site | None = None  # the wrap, strategy or setting that makes it communicate
    result_dropped: bool = False
    later_round: bool = False  # a loop's next pass, which the ranks that left the loop do not make
    absent: tuple[int, ...] = ()  # the ranks that were seen not to come


@dataclass(frozen=True)
class Shutdown(Event):
    """A process group is destroyed."""


@dataclass(frozen=True)
class FileOp(Event):
    op: str  # "write", "read", "test", "mkdir", "link", "rename" or "delete"; saves and loads have one too
    path: Path  # for "link" and "rename", the new name
    call: str = ""
    source: Path | None = None  # for "link" and "rename"; for "write", a path that the content names
    tolerant: bool = False  # a second rank doing the same does no harm: `exist_ok`, a caught error, append, a lock


@dataclass(frozen=True)
class Wait(Event):
    """An asynchronous save is waited for, or its future goes where the analysis cannot follow."""

    future: int | None  # None when it is not known which
    escaped: bool = False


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
