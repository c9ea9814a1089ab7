"""Flattens a checkpoint into the tensors and values that can be compared, each at its path of keys.

A pickled object is never built. It becomes its class's name and the data that would be handed to that class.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from fsdplint.checkpoints.contents import Entry, Key, Keys, Kind, Place, RankShard, Shape, Slab
from fsdplint.checkpoints.elements import decode
from fsdplint.checkpoints.entries import MAPPINGS, is_scalar, key_of, pairs_in_arguments
from fsdplint.checkpoints.limits import Limits, past_limit
from fsdplint.checkpoints.pickles import Built, Global, attributes, fields
from fsdplint.checkpoints.slabs import bare, pickled_slab
from fsdplint.checkpoints.tensors import DTYPE_BYTES, counts, row_major, storage, tensor

_NUMPY_TYPES = {
    "b1": "bool",
    **{f"{word[0]}{n}": f"{word}{8 * n}" for word in ("float", "int", "uint", "complex") for n in (1, 2, 4, 8, 16)},
}
_SETS = ("builtins.set", "builtins.frozenset")


@dataclass(frozen=True)
class Array:
    dtype: str
    shape: Shape
    slabs: Callable[[], list[Slab]]
    share: tuple[RankShard, Shape] | None = None  # for one rank's shard: which one, and of what whole shape
    identity: object = None  # the same for the names of one tied tensor

    @property
    def whole_shape(self) -> Shape:
        return self.share[1] if self.share else self.shape


@dataclass(frozen=True)
class Value:
    """A scalar, a `Global`, or a tuple of scalars."""

    value: object


@dataclass(frozen=True)
class Empty:
    """A dict with no keys."""


@dataclass(frozen=True)
class Opaque:
    reason: str


Content = Array | Value | Empty | Opaque


@dataclass(frozen=True)
class Leaf:
    keys: Keys
    content: Content
    aside: str | None = None  # what it belongs to, if that is something which only some formats keep


def set_aside(leaves: Iterable[Leaf], what: str) -> Iterator[Leaf]:
    return (replace(leaf, aside=what) for leaf in leaves)


class Flattener:
    def __init__(self, limits: Limits) -> None:
        self._limits, self._count = limits, 0
        self._open: dict[int, int] = {}  # the depth of each container that is being walked

    def of_entry(self, entry: Entry, keys: Keys = ()) -> Iterator[Leaf]:
        if entry.places is not None:
            yield from self.of_value(entry.source, keys, entry.places)
        elif entry.kind is Kind.CONTAINER:
            for key, child in entry.children:
                yield from self.of_entry(child, (*keys, key))
            if isinstance(entry.source, dict):
                metadata = {key: text for key, text in entry.source.items() if key != "format"}
                found = self.of_value(metadata, (*keys, "__metadata__"), {}) if metadata else ()
                yield from set_aside(found, "safetensors' metadata")
        elif entry.slabs:
            yield Leaf(keys, _array(entry, entry.slabs))
        else:
            yield Leaf(keys, Opaque("its data could not be read"))

    def of_value(self, value: object, keys: Keys, places: Mapping[str, Place]) -> Iterator[Leaf]:
        """`value` is an inert pickle, or JSON."""
        self._count += 1
        if self._count > self._limits.entries:
            raise past_limit("the number of keys", self._limits.entries, "entries")
        if id(value) in self._open:
            yield Leaf(keys, Value(Global(f"(the container {len(keys) - self._open[id(value)]} levels above)")))
        elif len(self._open) > self._limits.depth:
            yield Leaf(keys, Opaque(f"it is nested past the limit of {self._limits.depth} levels"))
        else:
            self._open[id(value)] = len(keys)
            yield from self._inside(value, keys, places)
            del self._open[id(value)]

    def _inside(self, value: object, keys: Keys, places: Mapping[str, Place]) -> Iterator[Leaf]:
        if content := _plain(value) or _numpy(value) or _tensor(value, places):
            yield Leaf(keys, content)
            for name, attribute in _attributes(value).items():
                yield from set_aside(self.of_value(attribute, (*keys, name), places), "attributes of tensors")
        elif (members := _members(value)) is None:
            yield Leaf(keys, Opaque("it refers to data outside the file"))
        elif not members:
            yield Leaf(keys, Empty())
        else:
            for key, member in members:
                yield from self.of_value(member, (*keys, key), places)


def _plain(value: object) -> Value | None:
    match value:
        case Global():
            return Value(value)
        case list() | tuple() if all(map(is_scalar, value)):
            return Value(tuple(value))
        case Built(Global("torch.Size"), (tuple(sizes),)):
            return _plain(sizes)
        case Built(Global("_codecs.encode"), (str(text), "latin1")):  # how protocol 2 writes bytes
            return Value(text.encode("latin1", "backslashreplace"))
        case Built(Global(name), args, None, items) if name in _SETS:
            members = args[0] if len(args) == 1 else items
            if isinstance(members, list) and all(map(is_scalar, members)):
                # The order in which a set is written changes from one process to the next.
                return Value(tuple(sorted(members, key=lambda each: hex(each) if type(each) is int else repr(each))))
    return Value(value) if is_scalar(value) else None


def _numpy(value: object) -> Array | Value | None:
    if not isinstance(value, Built) or not value.name.startswith("numpy."):
        return None
    match value.name.rpartition(".")[2], value.args, value.state:
        case "_reconstruct", _, (_, size, kind, fortran, raw) if (shape := counts(size)) is not None:
            if found := _numpy_data(kind, raw, math.prod(shape)):
                strides = row_major(shape[::-1])[::-1] if fortran else row_major(shape)
                return Array(found[0], shape, [Slab(found[1], (0,) * len(shape), shape, strides)].copy)
        case "scalar", (kind, raw), _ if found := _numpy_data(kind, raw, 1):
            return Value(decode(found[1], found[0])[0])
    return None


def _numpy_data(kind: object, raw: object, count: int) -> tuple[str, bytes] | None:
    match kind, _plain(raw):
        case Built(Global("numpy.dtype"), (str(code), *_), (_, "<" | "|", *_)), Value(bytes(data)):
            dtype = _NUMPY_TYPES.get(code, "")
            if dtype in DTYPE_BYTES and len(data) == count * DTYPE_BYTES[dtype]:
                return dtype, data
    return None


def _tensor(value: object, places: Mapping[str, Place]) -> Array | Opaque | None:
    """None for a sparse, quantized or wrapper tensor too: these are compared as objects."""
    if (entry := tensor(value)) is None:
        return None
    if entry.hollow:
        return Opaque("it is on the meta device" if entry.hollow == "meta" else "its memory was freed before the save")
    if storage(value) or bare(value):
        found = _array(entry, lambda: [pickled_slab(value, places)])
        return replace(found, identity=(id(places), entry.views)) if isinstance(found, Array) and entry.views else found
    if (shards := _local_shards(value)) is None:
        return None
    if len(shards) > 1:
        return Opaque("it holds several shards of one rank")
    held = replace(entry, shape=entry.part.shape) if entry.part else entry
    found = _array(held, lambda: [pickled_slab(shard, places) for shard in shards])
    return replace(found, share=(entry.part, entry.shape or ())) if entry.part and isinstance(found, Array) else found


def _local_shards(value: object) -> list[object] | None:
    match value:
        case Built(Global("torch._tensor._rebuild_from_type_v2"), (_, Global(name), _, state)):
            if name.endswith(".DTensor") and bare(local := fields(state).get("_local_tensor")):
                return [local]
            if name.endswith(".ShardedTensor") and isinstance(state, tuple) and state and isinstance(state[0], list):
                return [attributes(shard).get("tensor") for shard in state[0]]
    return None


def _array(entry: Entry, slabs: Callable[[], list[Slab]]) -> Array | Opaque:
    if entry.dtype is None or entry.dtype not in DTYPE_BYTES:
        return Opaque(f"fsdplint does not know its type, {entry.dtype}")
    return Array(entry.dtype, entry.shape or (), slabs)


def _attributes(value: object) -> Mapping[str, object]:
    """What a plain tensor carries beside its elements, such as the scales of quantized weights."""
    plain = bare(value)
    if plain is None or plain is value or not isinstance(value, Built) or len(value.args) < 4:
        return {}
    return fields(value.args[3])


def _members(value: object) -> list[tuple[Key, object]] | None:
    if isinstance(value, (list, tuple)):
        return list(enumerate(value))
    if isinstance(value, dict):
        return list(value.items())
    if not isinstance(value, Built):
        return None
    members: list[tuple[Key, object]] = []
    pairs = value.pairs
    if value.name in MAPPINGS:
        pairs = pairs or pairs_in_arguments(value)
    else:
        members += [("__class__", value.maker), *([("__args__", value.args)] if value.args else [])]
    for key, member in pairs:
        members.append((key if isinstance(key, str) else key_of(key), member))
        if not isinstance(key, (str, int)):  # its rendering does not tell it from every other
            members.append((f"__key_{key_of(key)}__", key))
    members += enumerate(value.items)
    state = value.state
    if isinstance(state, Built) and state.literal and state.pairs and len(state.named) == len(state.pairs):
        # A state dict's `_metadata` holds its modules' versions, which most formats leave out.
        members += [pair for pair in state.named.items() if pair[0] != "_metadata" or value.name not in MAPPINGS]
    elif state is not None:
        members.append(("__state__", state))
    return members
