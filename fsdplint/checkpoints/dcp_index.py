"""Reads `.metadata`, the index of a torch.distributed.checkpoint (DCP) directory."""

from __future__ import annotations

import io
from dataclasses import dataclass, field

from fsdplint.checkpoints import pickles
from fsdplint.checkpoints.contents import Keys, Shape
from fsdplint.checkpoints.entries import key_of
from fsdplint.checkpoints.limits import Limits
from fsdplint.checkpoints.pickles import BrokenPickle, Built, attributes
from fsdplint.checkpoints.tensors import counts, dtype_name


@dataclass(frozen=True)
class Location:
    file: str
    start: int
    length: int
    transformed: bool  # an extension, such as compression, rewrote the bytes


@dataclass
class Item:
    """A tensor in chunks, or, with no shape, one pickled value."""

    keys: Keys
    shape: Shape | None = None
    dtype: str | None = None
    chunks: dict[Shape, Shape] = field(default_factory=dict)  # sizes by offsets
    locations: dict[Shape, Location] = field(default_factory=dict)  # by offsets


def read_index(data: bytes, limits: Limits, items: dict[str, Item]) -> None:
    """Adds to `items`, because ranks that save without collectives write an index each."""
    known = attributes(pickles.load(io.BytesIO(data), limits.index_instructions).value)
    described, stored, paths = (known.get(name) for name in ("state_dict_metadata", "storage_data", "planner_data"))
    if not isinstance(described, Built) or not isinstance(stored, Built):
        raise BrokenPickle("it is not the index of a DCP checkpoint")
    budget = len(data)  # every chunk takes bytes of its own, unless a list is used many times over
    for name, description in described.named.items():
        path = paths.named.get(name) if isinstance(paths, Built) else None
        item = items.setdefault(name, Item(_keys(name, path, limits)))
        if isinstance(description, Built) and description.name.endswith(".BytesStorageMetadata"):
            continue
        if (budget := budget - _add_chunks(item, description)) < 0:
            raise BrokenPickle("it repeats its lists of chunks")
    for index, info in stored.pairs:
        place = attributes(index)
        if not isinstance(owner := place.get("fqn"), str) or owner not in items:
            raise BrokenPickle("it places data that belongs to no key")
        items[owner].locations[counts(place.get("offset")) or ()] = _location(info)


def _keys(name: str, path: object, limits: Limits) -> Keys:
    # The planner flattens nested containers into dotted names, and records where each name came from.
    nested = path if isinstance(path, tuple) and 0 < len(path) <= limits.depth // 2 else (name,)
    return tuple(map(key_of, nested))


def _add_chunks(item: Item, description: object) -> int:
    known = attributes(description)
    item.shape, chunks, properties = counts(known.get("size")), known.get("chunks"), known.get("properties")
    if item.shape is None or not isinstance(chunks, list) or not isinstance(properties, Built):
        raise BrokenPickle("it describes a tensor wrongly")
    state = properties.state
    item.dtype = dtype_name(state[0] if isinstance(state, tuple) and state else attributes(properties).get("dtype"))
    for chunk in map(attributes, chunks):
        offsets, sizes = counts(chunk.get("offsets")), counts(chunk.get("sizes"))
        if offsets is None or sizes is None or not len(offsets) == len(sizes) == len(item.shape):
            raise BrokenPickle("it describes a chunk wrongly")
        item.chunks[offsets] = sizes
    return len(chunks)


def _location(info: object) -> Location:
    known = attributes(info)
    file, extent = known.get("relative_path"), counts((known.get("offset"), known.get("length")))
    if not isinstance(file, str) or extent is None:
        raise BrokenPickle("it places data wrongly")
    return Location(file, extent[0], extent[1], bool(known.get("transform_descriptors")))
