"""What the readers find in a checkpoint, in the same form for every format."""

from __future__ import annotations

import enum
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from fsdplint.checkpoints.floats import FINITE, Tally

Key = str | int
Keys = tuple[Key, ...]
Shape = tuple[int, ...]

DAMAGED, CUT, MISSING = "damaged-data", "cut-data", "missing-data"


class Kind(enum.Enum):
    CONTAINER = "container"
    TENSOR = "tensor"
    VALUE = "value"
    MODULE = "module"
    OPTIMIZER = "optimizer"
    SCHEDULER = "scheduler"
    SCALER = "gradient scaler"
    LOADER = "data loader"
    OBJECT = "object"


@dataclass(frozen=True)
class RankShard:
    """The share of a distributed tensor that one rank wrote."""

    shape: Shape
    rank: int | None
    ranks: int  # 0 when it is not recorded


@dataclass(frozen=True)
class StorageView:
    """Where a tensor's elements lie in a storage of a `torch.save` archive."""

    storage: str
    dtype: str
    offset: int
    shape: Shape
    strides: Shape
    is_whole: bool  # it covers the storage exactly, in the storage's own type


@dataclass(frozen=True, slots=True)
class Place:
    """A byte of a file."""

    file: Path
    start: int = 0
    record: str | None = None  # a compressed member of the archive, in which `start` counts

    def after(self, count: int) -> Place:
        return Place(self.file, self.start + count, self.record)


@dataclass(frozen=True, slots=True)
class Slab:
    """A box of a tensor's elements, and where they are stored."""

    data: Place | bytes = field(repr=False)  # from its first element on
    offsets: Shape
    sizes: Shape
    strides: Shape


@dataclass(frozen=True)
class Entry:
    kind: Kind
    type: str
    children: tuple[tuple[Key, Entry], ...] = field(default=(), repr=False)
    dtype: str | None = None
    shape: Shape | None = None
    bytes: int = 0  # of tensor data, with that of the children
    value: str | None = None  # a short rendering
    chunks: int | None = None
    storage: str | None = None  # the key of its data in a `torch.save` archive
    views: tuple[StorageView, ...] = ()
    non_finite: Tally = FINITE
    trainable: bool | None = None  # `requires_grad`, if the file says that it is a parameter
    buffers: frozenset[str] | None = None  # for a module's state dict, if the file names its non-parameters
    judged: bool = False  # its reader knows better than the general checks what belongs in it
    source: object = field(default=None, compare=False, repr=False)  # the inert pickle, or safetensors' metadata
    places: Mapping[str, Place] | None = field(default=None, compare=False, repr=False)  # of the pickle's storages
    # For a tensor outside any pickle. A function, because finding DCP's chunks means opening each.
    slabs: Callable[[], list[Slab]] | None = field(default=None, compare=False, repr=False)
    part: RankShard | None = None
    flat: bool = False  # FSDP1 marked it as a flat parameter, or as a view of one
    hollow: str | None = None  # why its values are not in the file: "meta" or "freed"
    wrapped: bool = False  # a module that is sharded
    rejected: tuple[str, ...] = ()  # globals in it that the default `torch.load` does not accept

    def walk(self, keys: Keys = ()) -> Iterator[tuple[Keys, Entry]]:
        yield keys, self
        for key, child in self.children:
            yield from child.walk((*keys, key))

    def with_module(self, path: tuple[object, ...], buffers: object, frozen: object = None) -> Entry:
        """Marks the entry at `path` as a module's state dict, if the file has a list of its buffers' names.

        Keys are compared as text, which is how DCP has them.
        """
        if not isinstance(buffers, list):
            return self
        if path:
            below = [
                (key, child.with_module(path[1:], buffers, frozen) if str(key) == str(path[0]) else child)
                for key, child in self.children
            ]
            return replace(self, children=tuple(below))
        names, children = _strings(buffers), self.children
        if isinstance(frozen, list):
            fixed = _strings(frozen)
            children = tuple((k, e if k in names else replace(e, trainable=k not in fixed)) for k, e in children)
        return replace(self, children=children, buffers=names)


def _strings(values: list[object]) -> frozenset[str]:
    return frozenset(value for value in values if isinstance(value, str))


def container(type_name: str, children: list[tuple[Key, Entry]]) -> Entry:
    return Entry(Kind.CONTAINER, type_name, tuple(children), bytes=sum(child.bytes for _, child in children))


def nest(leaves: list[tuple[Keys, Entry]]) -> Entry:
    """The tree that has these entries at these paths."""
    branches: dict[Key, list[tuple[Keys, Entry]]] = {}
    for keys, entry in leaves:
        branches.setdefault(keys[0], []).append((keys[1:], entry))
    children: list[tuple[Key, Entry]] = []
    for key, below in branches.items():
        children += [(key, entry) for keys, entry in below if not keys]
        if deeper := [(keys, entry) for keys, entry in below if keys]:
            children.append((key, nest(deeper)))
    return container("list" if children and all(isinstance(key, int) for key, _ in children) else "dict", children)


def spell(keys: Keys) -> str:
    return "checkpoint" + "".join(f"[{json.dumps(key, ensure_ascii=False)}]" for key in keys)


def some(names: Sequence[str]) -> str:
    shown = ", ".join(f"`{name}`" for name in names[:2])
    return shown if len(names) <= 2 else f"{shown} and {len(names) - 2:,} more"


@dataclass(frozen=True)
class Problem:
    name: str  # a rule's name, or a kind of damage
    message: str
    keys: Keys | None = None
    file: str | None = None  # in a directory
    code: str | None = None
    severity: str = "error"
    unfinished: bool = False  # a whole file is absent, and the data in the others is intact

    @property
    def is_damage(self) -> bool:
        return self.name in (DAMAGED, CUT, MISSING)

    @property
    def located(self) -> str:
        where = ", ".join(filter(None, (self.file, spell(self.keys) if self.keys else None)))
        return f"{where}: {self.message}" if where else self.message


@dataclass
class Checkpoint:
    format: str
    root: Entry | None = None  # None when it cannot be read
    bytes: int = 0  # on disk
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)  # files that may hold weights or state, and were not read
    passed_over: list[str] = field(default_factory=list)  # files that are no part of a checkpoint, such as logs
    per_rank: list[Keys] = field(default_factory=list)  # where the guard has kept each rank's own value
    # What `torch.load` rejects that belongs to no one entry, by file.
    unloadable: list[tuple[str | None, str]] = field(default_factory=list)
    world_size: int | None = None
    guard: Entry | None = None  # the guard's own entry, which the tree shows as one line
    side_files: list[str] = field(default_factory=list)  # JSON that was checked, and is not in the tree
    other_ranks: list[str] = field(default_factory=list)  # files that were judged, and are not in the tree
    others: list[str] = field(default_factory=list)  # checkpoints of their own, inside this one

    @property
    def status(self) -> int:
        """The exit status of `inspect`."""
        return 1 if self.problems else 2 if self.unread else 0

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def absorb(self, member: Checkpoint, file: str, under: Keys = ()) -> None:
        """Takes over what was found in one file or folder of a directory, whose entries go `under` these keys."""
        for problem in member.problems:
            keys = None if problem.keys is None else (*under, *problem.keys)
            self.problems.append(replace(problem, keys=keys, file=_below(file, problem.file)))
        self.unloadable += [(_below(file, inner), what) for inner, what in member.unloadable]
        self.unread += [_below(file, inner) for inner in member.unread]
        self.passed_over += [_below(file, inner) for inner in member.passed_over]
        self.side_files += [_below(file, inner) for inner in member.side_files]
        self.other_ranks += [_below(file, inner) for inner in member.other_ranks]
        self.others += [_below(file, inner) for inner in member.others]
        self.world_size = max(self.world_size or 0, member.world_size or 0) or None
        for text in member.notes:
            self.note(text)


def _below(outer: str, inner: str | None) -> str:
    return f"{outer}/{inner}" if inner else outer
