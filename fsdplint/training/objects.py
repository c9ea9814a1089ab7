"""What is known of the objects that the rules are about. An `Obj` has at most one role."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace

from fsdplint.configs.launch import Launch
from fsdplint.interpreter.values import NONE, PLAIN, Contents, Dict, Obj, Proxy, Role, Slot, Value
from fsdplint_rules.conditions import ALWAYS, NEVER, Condition
from fsdplint_rules.facts import Framework, Layout, PerRank, State, TrainerBuilt, Wrapper
from fsdplint_rules.facts.checkpoints import Series
from fsdplint_rules.places import Site


@dataclass(slots=True, eq=False)
class WrapRule(Value):
    """An FSDP1 wrap policy."""

    kind: str  # "classes", "size" or "custom"
    form: str = "valid"  # as `facts.Policy.form`
    classes: tuple[str, ...] | None = None  # without their modules
    minimum: float | None = None
    excluded: tuple[str, ...] = ()
    site: Site | None = None
    function: Value | None = None  # a policy of the project's own


@dataclass(slots=True, eq=False)
class Wrapping:
    """One application of a wrapper."""

    wrapper: Wrapper | None  # None when unknown code may have sharded the model
    site: Site | None = None
    order: int = 0
    replaces: bool = False  # the model gets new parameters
    nested: bool | None = None
    framework: Framework | None = None
    config_site: Site | None = None
    assumption: str | None = None
    by_default: bool = False
    rule: WrapRule | None = None
    ignored: tuple[Module, ...] | None = ()  # None when some are, but it is not known which
    when: Condition = ALWAYS
    launch: Launch | None = None
    in_place: bool = False  # there is no wrapper object, whatever the kind of wrapper
    tensor_parallel: bool = False  # `parallelize_module`, which makes DTensors as FSDP2 does, but no unit
    escaped_at: Site | None = None  # the call of unknown code that may have sharded the model
    given: Value | None = None  # the reference that a framework was given, when its wrapper is not known

    @property
    def is_fsdp2(self) -> bool:
        return self.wrapper is Wrapper.FSDP2 and not self.tensor_parallel


@dataclass(slots=True, eq=False)
class StateType(Value):
    """FSDP1's state dict type."""

    layout: Layout | None
    first_only: Condition = NEVER


@dataclass(slots=True, eq=False)
class Module(Role):
    """A module."""

    id: int
    site: Site | None = None
    name: str = ""  # in its parent
    classes: tuple[str, ...] = ()  # its class and bases, without their modules; empty when unknown
    parent: Module | None = None
    children: list[Module] = field(default_factory=list)
    parts: tuple[tuple[str, str], ...] = ()  # as in `Model`
    plain: bool = False  # it was built in view, so every wrap of it is seen
    complete: bool = False  # `children` are all that it has
    has_parameters: bool | None = None
    size: float | None = None
    meta: Condition = NEVER
    wraps: list[tuple[Condition, Wrapping]] = field(default_factory=list)  # of itself and all below, newest first
    inner: list[tuple[Condition, Wrapping]] = field(default_factory=list)  # of parts of it
    segments: list[tuple[Condition, str]] = field(default_factory=list)  # that wrappers of its parts put into names
    state_type: Value | None = None
    gathered: int = 0
    frozen: tuple[Condition, Site | None] | None = None
    part_frozen: tuple[Condition, Site | None] | None = None
    auto_rule: WrapRule | None = None  # fairscale wraps the parts before the root
    adapters: tuple[Condition, Site | None] | None = None  # when and from where only its adapters train
    fitted: Site | None = None
    copy: bool = False
    recorded: Dict = field(default_factory=lambda: Dict({}, open=True))  # by `save_hyperparameters`

    def is_interchangeable(self) -> bool:
        return not (self.wraps or self.inner or self.parent)

    def upwards(self) -> Iterator[Module]:
        net: Module | None = self
        while net is not None:
            yield net
            net = net.parent

    def downwards(self) -> Iterator[Module]:
        yield self
        for child in self.children:
            yield from child.downwards()

    @property
    def adapted(self) -> bool:
        return self.adapters is not None

    @property
    def root(self) -> Module:
        return self if self.parent is None else self.parent.root

    @property
    def path(self) -> str:
        return ".".join(reversed([net.name for net in self.upwards() if net.parent]))

    def adopt(self, child: Module, name: str) -> None:
        if child.parent is None and child is not self.root:
            child.parent, child.name = self, name
            self.children.append(child)
            self.parts += ((name, child.classes[0]),) if child.classes and name.isidentifier() else ()


@dataclass(slots=True, eq=False)
class Weights(Role):
    """A parameter of a module, or with no name, any of them. `model.parameters()` is a sequence of one such."""

    model: Value
    order: int
    name: str = ""
    named: bool = False  # this is its name in `named_parameters()`, not the tensor
    when: Condition = NEVER  # the condition under which a loop over all parameters began
    copied: bool = False
    is_data = True

    def contents(self) -> Contents:
        return PLAIN if self.named else frozenset((self,))


@dataclass(slots=True, eq=False)
class Optim(Role):
    id: int
    site: Site | None
    weights: Weights | None = None
    class_name: str | None = None
    has_state: bool | None = None
    sure: bool = True  # else it is only something that unknown code made from parameters
    stepped: bool | None = False
    repointed: int = 0  # its groups may have been given new parameters at this order


@dataclass(slots=True, eq=False)
class Group(Role):
    """One of an optimizer's `param_groups`."""

    optimizer: Optim
    tracked = False


@dataclass(slots=True, eq=False)
class Sched(Role):
    id: int
    site: Site | None
    optimizer: Value = NONE
    class_name: str | None = None
    positioned: bool | None = False
    keeps_rate: bool = False
    functions: tuple[Value, ...] = ()  # that it calls to compute the rate


@dataclass(slots=True, eq=False)
class Loaded(Role):
    """What a load returned or filled, or an entry of it."""

    load: int
    keys: tuple[str | int | None, ...] = ()
    is_mapping = is_data = True

    def contents(self) -> Contents:
        return frozenset((self.load,))


@dataclass(slots=True, eq=False)
class StateDict(Role):
    """A state dict; or, as a `part`, any one "key" of it, a model's "tensor", or another owner's "entry"."""

    state: State
    part: str = ""
    loaded: Loaded | None = None
    assumption: str | None = None
    is_mapping = is_data = True

    def contents(self) -> Contents:
        return PLAIN if self.part == "key" else frozenset((self,))

    def likeness(self) -> Hashable:
        state = self.state
        return replace(state, id=0, taken=None), state.taken and state.taken.site, self.part, self.loaded


@dataclass(slots=True, eq=False)
class RankOwn(Role):
    """A plain value that differs by rank."""

    fact: PerRank
    is_data = True

    def contents(self) -> Contents:
        return PLAIN


@dataclass(slots=True, eq=False)
class Future(Role):
    id: int


@dataclass(slots=True, eq=False)
class Checkpoints(Role):
    """The guard's Checkpointer."""

    state: Slot | None  # the program's own dict, so that keys which it gets later count
    root: Value
    series: Series


@dataclass(slots=True, eq=False)
class Stream(Role):
    """An open file, or DCP's writer or reader."""

    path: Value
    event: int | None = None  # the position of its `FileOp` in the run's events
    tracked = False
    is_data = True

    def contents(self) -> Contents:
        return PLAIN

    def as_path(self) -> Value:
        return self.path


@dataclass(slots=True, eq=False)
class Plan(Value):
    """What a framework will do to the models that it is given."""

    launch: Launch
    rule: WrapRule | None = None
    parallelize: Value | None = None
    single: bool = False  # one process
    by_default: bool = False  # nothing in view says how the script is launched


@dataclass(slots=True, eq=False)
class Strategy(Role):
    plan: Value  # a `Plan`, or a choice of them


@dataclass(slots=True, eq=False)
class Runner(Role):
    """A Fabric, a Trainer or an Accelerator. Its parts, such as `fabric.strategy`, share the role."""

    id: int
    plan: Value  # a `Plan`, or a choice of them
    framework: Framework
    site: Site | None = None
    package: str = ""
    module: Obj | None = None  # the LightningModule of the current run
    model: Value | None = None  # the same, or a Trainer's model, with its wrapper
    callbacks: list[Value] = field(default_factory=list)
    built: list[tuple[Condition, TrainerBuilt]] = field(default_factory=list)
    saves: bool = True  # it writes checkpoints unasked
    held: list[tuple[Condition, Slot]] = field(default_factory=list)  # what `save_state` saves
    hooks: list[tuple[str, Value]] = field(default_factory=list)
    names_checkpoints: bool = False
    settings: dict[str, Slot] = field(default_factory=dict)  # the keywords that it was built with


@dataclass(slots=True, eq=False)
class Wrapped(Proxy):
    """A module inside a wrapper object."""

    prefix: str | None = ""  # what it puts before state dict keys; None if it lets the inner module write them
    segment: str = ""  # what it puts into `named_parameters` names
    wrapping: Wrapping | None = None  # for a wrapper that communicates


@dataclass(slots=True, eq=False)
class WrappedOptimizer(Obj):
    via: Framework | None = None  # whose wrapper it is


def core_of(value: Value) -> Value:
    while isinstance(value, Wrapped):
        value = value.inner
    return value


def net_of(value: Value) -> Module | None:
    core = core_of(value)
    return core.role if isinstance(core, Obj) and isinstance(core.role, Module) else None
