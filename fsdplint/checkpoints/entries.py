"""Turns the value of a pickle into a tree of entries."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from fsdplint.checkpoints import weights_only
from fsdplint.checkpoints.contents import Entry, Key, Kind, Place, container
from fsdplint.checkpoints.floats import FINITE, Tally
from fsdplint.checkpoints.limits import Limits, Refusal, past_limit
from fsdplint.checkpoints.pickles import Built, Global, Pickle, attributes, reachable_globals
from fsdplint.checkpoints.tensors import counts, tensor

MAPPINGS = ("builtins.dict", "collections.OrderedDict", "collections.defaultdict", "collections.Counter")
_MAKERS = {
    "_codecs.encode": "bytes",
    "numpy._core.multiarray._reconstruct": "numpy.ndarray",
    "numpy.core.multiarray._reconstruct": "numpy.ndarray",
}
# A class of the user's has no telling name, but it keeps the attributes of its base.
_ATTRIBUTES = {
    Kind.MODULE: ("_parameters", "_modules"),
    Kind.OPTIMIZER: ("param_groups", "defaults"),
    Kind.SCHEDULER: ("optimizer", "last_epoch"),
    Kind.SCALER: ("_init_scale", "_growth_factor"),
    Kind.LOADER: ("dataset", "batch_sampler"),
}
_CLASSES = {
    "AcceleratedOptimizer": Kind.OPTIMIZER,
    "AcceleratedScheduler": Kind.SCHEDULER,
    "ChainedScheduler": Kind.SCHEDULER,
    "GradScaler": Kind.SCALER,
}
_SHARDING_MARKS = ("_is_fsdp_managed_module", "_fsdp_use_orig_params")
_SHORT_VALUE, _SHORT_KEY, _SHORT_LIST = 60, 500, 8


class Describer:
    """Describes the pickles of one checkpoint, which share one limit on entries."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._count = 0

    def count(self, entries: int) -> None:
        self._require_room(entries)
        self._count += entries

    def _require_room(self, entries: int) -> None:
        if self._count + entries > self._limits.entries:
            raise past_limit("the number of keys", self._limits.entries, "entries")

    def describe(
        self,
        pickle: Pickle,
        *,
        restricted: bool,
        scan: Callable[[Entry], Tally] = lambda _: FINITE,
        places: Mapping[str, Place] | None = None,
    ) -> tuple[Entry, list[str]]:
        """The tree, and what the default `torch.load` rejects outside any one entry, if that is its reader.

        `scan` counts what is not finite in a tensor.
        """
        self._scan, self._places = scan, places
        self._unplaced = {name for name in pickle.globals if restricted and not weights_only.accepts(name)}
        self._rejecting = bool(self._unplaced)
        self._searched: set[int] = set()
        self._open: set[int] = set()
        self._done: dict[int, tuple[Entry, int, int]] = {}
        self._deepest = 0
        root = self._entry(pickle.value, 0)
        unloadable = [f"the global `{name}`" for name in sorted(self._unplaced)]
        if restricted and (opcodes := pickle.opcodes - weights_only.OPCODES):
            unloadable.append(_instructions(pickle.protocol, opcodes))
        return root, unloadable

    def _entry(self, value: object, depth: int) -> Entry:
        if id(value) in self._open:
            return Entry(Kind.VALUE, "cycle", value="(refers to a container above)")
        if id(value) in self._done:
            entry, weight, height = self._done[id(value)]
            self._reach(depth + height)
            self.count(weight)
            return entry
        self._reach(depth)
        outer, self._deepest, before = self._deepest, depth, self._count
        self.count(1)
        self._open.add(id(value))
        entry = replace(self._container(value, depth) or self._leaf(value), source=value, places=self._places)
        self._open.remove(id(value))
        self._done[id(value)] = entry, self._count - before, self._deepest - depth
        self._deepest = max(outer, self._deepest)
        return entry

    def _reach(self, depth: int) -> None:
        if depth > self._limits.depth:
            raise Refusal(f"its containers are nested past the limit of {self._limits.depth} levels")
        self._deepest = max(self._deepest, depth)

    def _container(self, value: object, depth: int) -> Entry | None:
        if isinstance(value, (list, tuple)) and not all(map(is_scalar, value)):
            self._require_room(len(value))
            return container(type(value).__name__, [(i, self._entry(item, depth + 1)) for i, item in enumerate(value)])
        if isinstance(value, Built) and (value.name in MAPPINGS or value.pairs) and _kind(value) is Kind.OBJECT:
            rejected = self._rejected(value.args, "" if value.literal else value.name)
            pairs = value.pairs or pairs_in_arguments(value)
            self._require_room(len(pairs))
            children = [(key_of(key), self._entry(item, depth + 1)) for key, item in pairs]
            return replace(container(_type_name(value), children), rejected=rejected)
        return None

    def _leaf(self, value: object) -> Entry:
        if is_scalar(value):
            return Entry(Kind.VALUE, type(value).__name__, value=render(value))
        if isinstance(value, (list, tuple)):
            short = f"[{', '.join(map(render, value))}]" if len(value) <= _SHORT_LIST else f"({len(value):,} values)"
            return Entry(Kind.VALUE, type(value).__name__, value=short)
        if found := tensor(value):
            return replace(found, rejected=self._rejected(value, ""), non_finite=self._scan(found))
        if isinstance(value, Built) and value.name == "torch.Size" and (shape := counts(value)) is not None:
            return Entry(Kind.VALUE, value.name, value=str(list(shape)))
        name = value.name if isinstance(value, Global) or (isinstance(value, Built) and not value.literal) else ""
        kind = _kind(value)
        rejected = self._rejected(value, name)
        wrapped = any(mark in attributes(value) for mark in _SHARDING_MARKS)
        return Entry(kind, _type_name(value), wrapped=wrapped, rejected=rejected)

    def _rejected(self, value: object, own: str) -> tuple[str, ...]:
        if not self._rejecting:
            return ()
        found = [own, *reachable_globals(value, self._searched)]
        rejected = tuple(dict.fromkeys(name for name in found if name and not weights_only.accepts(name)))
        self._unplaced.difference_update(rejected)
        return rejected


def key_of(key: object) -> Key:
    if isinstance(key, str):
        return key if len(key) <= _SHORT_KEY else key[:_SHORT_KEY] + "..."
    if type(key) is int and abs(key) < 2**63:
        return key
    if isinstance(key, tuple) and len(key) <= _SHORT_LIST and all(map(is_scalar, key)):
        return f"({', '.join(map(render, key))})"
    return render(key) if is_scalar(key) else f"<{_type_name(key)}>"


def pairs_in_arguments(value: Built) -> list[tuple[object, object]]:
    match value.args:
        case (Built(pairs=pairs),):
            return pairs
        case (list(items),):  # how Python 2 pickled an OrderedDict
            return [(item[0], item[1]) for item in items if isinstance(item, (list, tuple)) and len(item) == 2]
    return []


def _instructions(protocol: int, opcodes: frozenset[str]) -> str:
    if protocol != 2:
        return f"pickle protocol {protocol}"
    return "a very large int" if opcodes == {"LONG4"} else f"the pickle instructions {', '.join(sorted(opcodes))}"


def is_scalar(value: object) -> bool:
    return value is None or isinstance(value, (int, float, str, bytes, bytearray))


def render(value: object) -> str:
    if isinstance(value, int) and value.bit_length() > 128:
        return f"({value.bit_length():,} bits)"
    if isinstance(value, (str, bytes, bytearray)) and len(value) > _SHORT_VALUE:
        return f"{value[:_SHORT_VALUE]!r}..."
    return repr(value)


def _type_name(value: object) -> str:
    match value:
        case Built(Global("copyreg._reconstructor"), (Global(name), *_)) | Built(Global(name)) | Global(name):
            return _MAKERS.get(name, name).removeprefix("builtins.")
    return "object"


def _kind(value: object) -> Kind:
    known = attributes(value)
    for kind, names in _ATTRIBUTES.items():
        if all(name in known for name in names):
            return kind
    return _CLASSES.get(_type_name(value).rpartition(".")[2], Kind.OBJECT) if isinstance(value, Built) else Kind.OBJECT
