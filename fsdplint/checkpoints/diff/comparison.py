"""Compares two checkpoints, leaf by leaf."""

from __future__ import annotations

import contextlib
import fnmatch
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from fsdplint.checkpoints.contents import Keys
from fsdplint.checkpoints.diff.gaps import Gap
from fsdplint.checkpoints.diff.leaves import Array, Empty, Leaf, Opaque, Value
from fsdplint.checkpoints.diff.pairing import Pairing, pair, path_of, same_parameters, usual_path
from fsdplint.checkpoints.diff.sides import GUARDS_RNG, Side, leaves_of, read_side
from fsdplint.checkpoints.diff.tiles import compare_arrays
from fsdplint.checkpoints.elements import is_numeric
from fsdplint.checkpoints.limits import Limits, Refusal, Unlocated
from fsdplint.checkpoints.remote import locate

_PARTITION = re.compile(r"zero_pp_rank_\d+")


@dataclass(frozen=True)
class Selection:
    only: Sequence[str] = ()
    ignore: Sequence[str] = ()

    def takes(self, *leaves: Leaf) -> bool:
        return (not self.only or _matches(self.only, leaves)) and not _matches(self.ignore, leaves)


@dataclass(frozen=True)
class Difference:
    kind: str  # "type", "shape", "dtype" or "values"
    a: Leaf
    b: Leaf
    gap: Gap | None = None


@dataclass
class Comparison:
    a: Side
    b: Side
    only_a: list[Leaf] = field(default_factory=list)
    only_b: list[Leaf] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    not_compared: list[tuple[Leaf, str]] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # what is not part of both checkpoints' state
    renamed: list[tuple[Leaf, Leaf]] = field(default_factory=list)
    tied: dict[int, Leaf] = field(default_factory=dict)  # by the `id` of a leaf, another name of its tensor
    shared: set[Keys] = field(default_factory=set)  # the containers that hold a key which both sides have
    notes: list[str] = field(default_factory=list)
    equal_tensors: int = 0
    equal_values: int = 0
    ignored: int = 0

    @property
    def verdict(self) -> str:
        if self.only_a or self.only_b or self.differences:
            return "different"
        return "inconclusive" if self.not_compared else "equal"


def compare(a: str, b: str, limits: Limits, selection: Selection, *, exact_keys: bool = False) -> Comparison:
    path_a, path_b = locate(a), locate(b)
    with _blaming(a):
        first = read_side(a, path_a, limits)
    with _blaming(b):
        second = read_side(b, path_b, limits)
    with _blaming(a):
        ours = leaves_of(first, second, limits)
    with _blaming(b):
        theirs = leaves_of(second, first, limits)
    result, pairing = Comparison(first, second), pair(ours, theirs, exact=exact_keys)
    result.shared = {leaf.keys[:end] for both in pairing.pairs for leaf in both for end in range(len(leaf.keys))}
    _select(pairing, selection, result)
    result.renamed, result.tied = pairing.renamed, _ties([*ours, *theirs])
    result.only_a = _unpaired(pairing.only_a, "A", second, theirs, result)
    result.only_b = _unpaired(pairing.only_b, "B", first, ours, result)
    with _blaming(f"{a} or {b}"):
        for one, other in pairing.pairs:
            try:
                _compare_pair(one, other, result)
            except Unlocated as reason:
                result.not_compared.append((one, str(reason)))
    for letter, side in (("A", first), ("B", second)):
        result.notes += [
            f"{letter} is incomplete: {each.located}." for each in side.checkpoint.problems if each.unfinished
        ]
        result.left_out += [f"{folder}/ in {letter}" for folder in side.folders]
    result.left_out = list(dict.fromkeys(result.left_out))
    if result.verdict == "equal" and result.left_out and not (result.equal_tensors or result.equal_values):
        raise Refusal(f"nothing could be compared: there is no counterpart for {result.left_out[0]}")
    return result


@contextlib.contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise Refusal(f"cannot read {name}: {refusal}") from None
    except OSError as error:
        raise Refusal(f"cannot read {error.filename or name}: {error.strerror or error}") from None


def _ties(leaves: list[Leaf]) -> dict[int, Leaf]:
    """safetensors keeps only one name of a tied weight, so that is a common reason for a key on one side only."""
    names: dict[object, list[Leaf]] = {}
    for leaf in leaves:
        if isinstance(leaf.content, Array) and leaf.content.identity:
            names.setdefault(leaf.content.identity, []).append(leaf)
    return {id(leaf): twins[leaf is twins[0]] for twins in names.values() if len(twins) > 1 for leaf in twins}


def _matches(patterns: Sequence[str], leaves: Sequence[Leaf]) -> bool:
    """A pattern names a path, or the start of one."""
    if not patterns:
        return False
    paths = {path for leaf in leaves for path in (path_of(leaf), usual_path(leaf))}
    globs = [f"{pattern.rstrip('/')}{rest}" for pattern in patterns for rest in ("", "[/.]*")]
    return any(fnmatch.fnmatchcase(path, glob) for path in paths for glob in globs)


def _select(pairing: Pairing, selection: Selection, result: Comparison) -> None:
    before = len(pairing.pairs) + len(pairing.only_a) + len(pairing.only_b)
    pairing.pairs = [both for both in pairing.pairs if selection.takes(*both)]
    pairing.renamed = [both for both in pairing.renamed if selection.takes(*both)]
    pairing.only_a = list(filter(selection.takes, pairing.only_a))
    pairing.only_b = list(filter(selection.takes, pairing.only_b))
    result.ignored = before - len(pairing.pairs) - len(pairing.only_a) - len(pairing.only_b)
    if before and result.ignored == before:
        raise Refusal("--only and --ignore leave no key to compare; run without them to see the paths")


def _unpaired(leaves: list[Leaf], letter: str, other: Side, theirs: list[Leaf], result: Comparison) -> list[Leaf]:
    """Those whose absence from the other side is a difference."""
    filled = {leaf.keys[:end] for leaf in theirs for end in range(len(leaf.keys))} if leaves else set()
    drops_empty_dicts = other.drops_empty_dicts
    unread = {*result.a.checkpoint.unread, *result.b.checkpoint.unread}
    found = []
    for leaf in leaves:
        if leaf.aside:
            result.left_out.append(f"{leaf.aside} in {letter}")
        elif reason := _partitioned(leaf, result):
            result.not_compared.append((leaf, reason))
        elif isinstance(leaf.content, Opaque) and path_of(leaf) in unread:
            result.not_compared.append((leaf, leaf.content.reason))
        elif not (isinstance(leaf.content, Empty) and (drops_empty_dicts or leaf.keys in filled)):
            found.append(leaf)
    return found


def _partitioned(leaf: Leaf, result: Comparison) -> str | None:
    if _same_world(result) or not _PARTITION.search(path_of(leaf)):
        return None
    return "it is in a ZeRO partition, which compares only with one of as many ranks; run `zero_to_fp32.py` first"


def _same_world(result: Comparison) -> bool:
    return result.a.checkpoint.world_size == result.b.checkpoint.world_size


def _compare_pair(a: Leaf, b: Leaf, result: Comparison) -> None:
    if a.aside == GUARDS_RNG and not _same_world(result):
        result.left_out += [f"{GUARDS_RNG} in {letter}" for letter in "AB"]
        return
    if reason := _partitioned(a, result):
        raise Unlocated(reason)
    match a.content, b.content:
        case (Opaque(reason), _) | (_, Opaque(reason)):
            raise Unlocated(reason)
        case Array() as x, Array() as y:
            difference = _compare_tensors(a, x, b, y)
            result.equal_tensors += difference is None
        case Value(one), Value(other):
            difference = _compare_values(a, one, b, other, renaming=bool(result.renamed))
            result.equal_values += difference is None
        case Empty(), Empty():
            difference = None
        case _:
            difference = Difference("type", a, b)
    result.differences += [difference] if difference else []


def _compare_tensors(a: Leaf, x: Array, b: Leaf, y: Array) -> Difference | None:
    if x.whole_shape != y.whole_shape:
        return Difference("shape", a, b)
    if x.share != y.share:
        raise Unlocated("a side holds only one rank's shard of it, and the other does not hold that same shard")
    if x.dtype != y.dtype:
        return Difference("dtype", a, b, compare_arrays(x, y) if is_numeric(x.dtype) and is_numeric(y.dtype) else None)
    gap = compare_arrays(x, y)
    return Difference("values", a, b, gap) if gap.differing else None


def _compare_values(a: Leaf, x: object, b: Leaf, y: object, *, renaming: bool) -> Difference | None:
    if not isinstance(x, tuple) or not isinstance(y, tuple):
        return None if _same(x, y) else Difference("values" if type(x) is type(y) else "type", a, b)
    if len(x) != len(y):
        return Difference("shape", a, b)
    if renaming and a.keys[-1:] in (("params",), ("param_names",)) and same_parameters(x, y):
        return None
    differing = len(x) - sum(map(_same, x, y))
    return Difference("values", a, b, Gap(differing)) if differing else None


def _same(x: object, y: object) -> bool:
    return type(x) is type(y) and (x == y or (x != x and y != y))
