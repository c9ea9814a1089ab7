"""What a save writes, and who reads it back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from fsdplint_rules.conditions import Rank, spelled_out
from fsdplint_rules.facts import At, Facts, Item, KeyRead, Load, Path, Restore, Save, Sink, Step
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Fix
from fsdplint_rules.places import Site
from fsdplint_rules.timeline import together
from fsdplint_rules.versions import uses

T = TypeVar("T", covariant=True)
Keys = tuple[str | int | None, ...]

_CONVERTS_TOP_LEVEL = (Sink.DCP, Sink.FABRIC)
_UNLISTED = "the project's `add_safe_globals` does not list this type"
_SAME_NAME = "the load of a file of the same name is given this one"
_TANGLED = "some caller passes all the tests on the way here, which are too many to compare"
_GUESSED_READER = "the load that reads the same keys is given this file"


@dataclass(frozen=True)
class Stored(Generic[T]):
    """One value in one save."""

    save: Save
    item: Item
    value: T

    @property
    def at(self) -> At:
        return replace(self.save.at, when=self.save.at.when & self.item.when)

    @property
    def cause(self) -> object:
        if self.nested and self.item.site:
            return ("nested", self.save.at.site, self.item.keys[0])
        return ("stored", self.item.site or self.save.at.site, self.item.keys or self.item.path)

    @property
    def nested(self) -> bool:
        """It lies below the level at which the saver calls `state_dict()`."""
        return self.save.sink in _CONVERTS_TOP_LEVEL and len(self.item.keys) > 1

    @property
    def pickled(self) -> bool:
        """A stateful object here is written as an object, not as its state."""
        return self.save.sink in (Sink.TORCH, Sink.LIGHTNING) or self.nested

    @property
    def left_to_fabric(self) -> bool:
        return self.save.sink is Sink.FABRIC and len(self.item.keys) == 1

    @property
    def has_own_expression(self) -> bool:
        """Whether `item.site` gives this value itself, rather than an object or a tuple that holds it."""
        item = self.item
        siblings = (other for other in self.save.items if other.site == item.site and other.keys != item.keys)
        return item.site is not None and None not in item.keys and next(siblings, None) is None

    def hit(
        self,
        message: str,
        *notes: tuple[Site | None, str],
        warning: bool = False,
        fix: Fix | None = None,
        assumptions: tuple[str, ...] = (),
        **values: object,
    ) -> Hit:
        """A hit on the expression that put the value into the payload."""
        tangled = not self.at.whole and any(test.rough for test in spelled_out(self.at.when).tests)
        assumptions += (_TANGLED,) * tangled
        return Hit(
            message,
            self.at,
            {"call": self.save.call or self.save.sink.value, **values},
            site=self.item.site,
            notes=((self.save.at.site, "it is saved here"), *notes),
            warning=warning,
            path=self.item.path,
            fix=fix,
            cause=self.cause,
            assumptions=assumptions,
        )


def stored(facts: Facts, kind: type[T]) -> Iterator[Stored[T]]:
    """Every value of one type in every save."""
    for save in facts.of(Save):
        for item in save.items:
            if isinstance(item.value, kind) and item.when.meets(save.at.when):
                yield Stored(save, item, item.value)


def one_file(facts: Facts, save: Save) -> bool:
    """Whether a single rank's copy of the payload is all that the save leaves behind."""
    if save.sink not in (Sink.TORCH, Sink.TENSORS) or facts.job.world_size == 1:
        return False
    only_main = save.at.when.ranks == (Rank.MAIN,)
    if save.path is None:
        # With no site either, this is a question about a save that has not been written yet.
        return only_main or save.at.site is None
    return shared(save.path) or (only_main and not save.path.per_rank)


def shared(path: Path | None) -> bool:
    """Whether all ranks are known to mean one file."""
    return path is not None and path.per_rank is False and not path.per_local_rank and not path.unstable


def same_file(first: Path | None, second: Path | None) -> bool:
    return first is not None and second is not None and first.text.rstrip("/") == second.text.rstrip("/")


def same_series(save: Save, load: Load) -> bool:
    return save.series is not None and load.series is not None and same_file(save.series.root, load.series.root)


def file_name(path: Path | None) -> str | None:
    """The last part of a path, if all of that is known."""
    name = path.text.rpartition("/")[2] if path else ""
    return name if name and "{" not in name else None


def overlap(first: Keys, second: Keys) -> bool:
    """Whether one entry is, or may hold, the other."""
    return all(a is None or b is None or a == b for a, b in zip(first, second, strict=False))


@dataclass(frozen=True)
class Pair:
    """A save, and a load of what it wrote."""

    save: Save
    load: Load
    assumptions: tuple[str, ...]


def pair(facts: Facts, save: Save, load: Load) -> Pair | None:
    """Trainers save to one name and resume from another, so keys that agree also make a pair, by assumption."""
    known = (*save.at.assumptions, *load.at.assumptions)
    if same_file(save.path, load.path) or same_file(save.final, load.path) or same_series(save, load):
        return Pair(save, load, known)
    if save.sink is not load.sink or surely_differ(save.final, load.path):
        return None
    if save.sink is Sink.LIGHTNING:
        guess = ("`load_from_checkpoint` is given this checkpoint",) if rebuilds_module(load) else ()
        return Pair(save, load, (*known, *guess))
    if file_name(save.final) and file_name(save.final) == file_name(load.path) and save.at.entry != load.at.entry:
        return Pair(save, load, (*known, _SAME_NAME))
    written = {item.keys[0] for item in save.items if item.keys}
    read = {keys[0] for keys in _keys_read(facts, load) if keys and keys[0] is not None}
    common = read & written
    if common and (read <= written or len(common) > max(1, len(read) / 2)):
        return Pair(save, load, (*known, _GUESSED_READER))
    return None


def readers(facts: Facts, save: Save) -> list[Pair]:
    """The loads of a save, surest first. They may belong to a run with other flags."""
    pairs = (pair(facts, save, load) for load in facts.of(Load))
    return sorted(filter(None, pairs), key=lambda found: len(found.assumptions))


def rebuilds_module(load: Load) -> bool:
    """Whether it calls a constructor with the recorded hyperparameters."""
    return "load_from_checkpoint" in load.call


def restricted_reader(facts: Facts, entry: Stored[object]) -> Pair | None:
    """A load of this value that takes only tensors and plain data, at least in current versions."""
    for found in readers(facts, entry.save):
        restricted = found.load.weights_only and (found.load.explicit or not facts.job.loads_anything)
        if restricted and together(entry.at.when, found.load.at.when) and not _is_input(facts, found):
            unlisted = (_UNLISTED,) if facts.job.allows_globals else ()
            return Pair(found.save, found.load, (*found.assumptions, *unlisted))
    return None


def _is_input(facts: Facts, found: Pair) -> bool:
    """A program that reads many files and then writes one, without training, merges them. It does not resume."""
    load, save = found.load.at, found.save.at
    merges = load.entry == save.entry and load.order < save.order and bool(set(load.loops) - set(save.loops))
    return merges and save.whole and _GUESSED_READER in found.assumptions and not facts.of(Step)


def rejecting_reader(facts: Facts, entry: Stored[object]) -> Pair | None:
    """As `restricted_reader`, in the versions in use."""
    found = restricted_reader(facts, entry)
    if found is None or found.load.explicit:
        return found
    by_default = found.load.sink is Sink.TORCH or uses(facts.job, "lightning", ">=2.6")
    return found if by_default and uses(facts.job, "torch", ">=2.6") else None


def reads_of(facts: Facts, load: Load) -> list[KeyRead]:
    return [read for read in facts.of(KeyRead) if read.load == load.id]


def restores_of(facts: Facts, load: Load) -> list[Restore]:
    return [restore for restore in facts.of(Restore) if restore.load == load.id]


def load_behind(facts: Facts, restore: Restore) -> Load | None:
    loads = (load for load in facts.of(Load) if load.id == restore.load)
    return next((load for load in loads if load.at.when.meets(restore.at.when)), None)


def origins(facts: Facts, restore: Restore) -> list[tuple[Stored[object], Pair]]:
    """The saved values that a restore can receive. If any is known for sure, guesses are left out."""
    load = load_behind(facts, restore)
    pairs = [found for save in facts.of(Save) if load and (found := pair(facts, save, load))]
    sure = [found for found in pairs if same_file(found.save.final, found.load.path)]
    return [
        (Stored(found.save, item, item.value), found)
        for found in sure or pairs
        for item in found.save.items
        if item.keys == restore.keys and together(found.save.at.when & item.when, restore.at.when)
    ]


def alternatives(facts: Facts, item: Item) -> Sequence[Stored[object]]:
    """Everything that the item's expression gives to any save, which an edit of that expression would change."""
    entries = (entry for entry in stored(facts, object) if entry.item.site == item.site)
    return [entry for entry in entries if len(entry.item.keys) == len(item.keys)]


def is_container_elsewhere(facts: Facts, entry: Stored[object]) -> bool:
    """Whether another caller of the helper that saves has a dict or a list in this place."""
    keys = entry.item.keys
    others = (save for save in facts.of(Save) if save.at.site == entry.save.at.site)
    below = (item.keys[len(keys) :] for save in others for item in save.items if item.keys[: len(keys)] == keys)
    return any(rest and rest[0] is not None for rest in below)


def _keys_read(facts: Facts, load: Load) -> Iterator[Keys]:
    yield from (item.keys for item in load.items)
    yield from (read.keys for read in reads_of(facts, load))
    yield from (restore.keys for restore in restores_of(facts, load))


def surely_differ(first: Path | None, second: Path | None) -> bool:
    """Paths cannot be equal if their known ends disagree, or the known beginnings of them or of their last parts."""
    if first is None or second is None:
        return False
    if first.literal and second.literal:
        return first.text != second.text
    texts = first.text, second.text
    names = tuple(text.rpartition("/")[2] for text in texts)
    heads = (sorted((text.split("{")[0] for text in both), key=len) for both in (texts, names))
    tails = sorted((text.split("}")[-1] for text in texts), key=len)
    return not (all(longer.startswith(shorter) for shorter, longer in heads) and tails[1].endswith(tails[0]))
