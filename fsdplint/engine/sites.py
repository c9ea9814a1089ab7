"""Every wrap, save and load, what is known of it, and where the thread was lost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from fsdplint_rules.facts import (
    Build,
    Collective,
    Configured,
    Facts,
    Item,
    Load,
    Model,
    Optimizer,
    Parameter,
    PerRank,
    Plain,
    Prepare,
    Restore,
    Save,
    Sink,
    State,
    Stateful,
    Step,
    Thing,
    TrainerBuilt,
    Wrap,
)
from fsdplint_rules.facts.checkpoints import Transfer
from fsdplint_rules.facts.models import Backward
from fsdplint_rules.places import Site
from fsdplint_rules.wording import who

_NO_CALLER = "no caller in view passes it; annotate the parameter, or check the calling script with this file"
_UNSEEN = "it comes from code that was not followed; annotate it, or describe that call under `models`"
_UNFOLLOWED = "it goes to code that was not followed; describe that call under `models`"
_AT_LAUNCH = "the wrapper is chosen at launch, and no config or launch script says which; set `sharding`"
_BY_DEFAULT = "; DDP is assumed where nothing in view chooses a wrapper; set `sharding` if the job shards"
_OF_DCP = ("save", "load")  # these are collectives only in a job that has started ranks
_OF_TRAINING = (Collective, Wrap, Build, Step, Backward, TrainerBuilt, Configured, Prepare)
_LIST_ITEMS = (Sink.TORCH, Sink.TENSORS, Sink.DCP, Sink.GUARD, Sink.FABRIC)


@dataclass(frozen=True)
class Sighting:
    site: Site
    kind: str  # "wrap", "save" or "load"
    text: str
    lost: str = ""  # where the thread was lost, and the remedy; empty if it is understood
    caller_in_view: bool = True
    is_data: bool = False  # it holds no live model, optimizer or scheduler
    by_default: bool = False  # it is understood under the wrapper that a launch gives unasked


class _Readers:
    """Where the contents of each load go."""

    def __init__(self, facts: Facts) -> None:
        self._items: defaultdict[int | None, list[Item]] = defaultdict(list)
        for restore in facts.of(Restore):
            keys = "".join(f"[{key!r}]" if key is not None else "[...]" for key in restore.keys)
            self._items[restore.load].append(Item(restore.target, f"checkpoint{keys}"))
        transfers = list(facts.of(Transfer))
        for each in transfers:
            self._items[each.load] += [Item(each.target, "checkpoint[...]")] if each.restores else []
        self._handed = {each.load for each in transfers}
        self._untraced = {each.at.entry: each.at.order for each in transfers if each.load is None}

    def items(self, event: Wrap | Save | Load) -> list[Item]:
        if isinstance(event, Wrap):
            return []
        if isinstance(event, Save) or not all(map(_is_data, event.items)):
            return list(event.items)
        return [*event.items, *self._items[event.id]]

    def is_data(self, event: Wrap | Save | Load) -> bool:
        if isinstance(event, Wrap) or event.sink not in _LIST_ITEMS:
            return False
        items = self.items(event)
        if isinstance(event, Save) or not all(map(_is_data, items)):
            return bool(items) and all(map(_is_data, items))
        # A state of unknown origin that is restored later may have come from here.
        untraced = self._untraced.get(event.at.entry, 0) > event.at.order
        return event.id not in self._handed and not untraced


def sightings(facts: Facts, delegates: bool) -> Iterator[Sighting]:
    """One for each way to each site. Under all flags on that way it must be understood.

    `delegates` says that code which is not in view may run the job.
    """
    ways: dict[tuple[Site, int, tuple[Site, ...]], list[Wrap | Save | Load]] = {}
    for event in facts.events:
        if isinstance(event, Wrap | Save | Load) and event.at.site is not None:
            ways.setdefault((event.at.site, event.at.entry, event.at.chain), []).append(event)
    readers, is_tool = _Readers(facts), not delegates and _trains_nothing(facts)
    for (site, _, _), events in ways.items():
        for kind, name in ((Wrap, "wrap"), (Save, "save"), (Load, "load")):
            if own := [event for event in events if isinstance(event, kind)]:
                items = [item for event in own for item in readers.items(event)]
                reasons = (_lost(event, readers.items(event), readers.is_data(event)) for event in own)
                lost = min(filter(None, reasons), key=_is_at_launch, default="")
                is_data = not lost and all(map(readers.is_data, own))
                live = "live " if any(item.made_from == () for item in items) else ""
                text = _text(own, items) + (f"; holds no {live}model" if is_data else "")
                if lost and is_tool and own[0].at.whole:
                    lost, is_data, text = "", True, f"{text}; the script starts no ranks and trains nothing"
                by_default = not lost and any(model.by_default for model in _models(own, items))
                text += _BY_DEFAULT if by_default else ""
                yield Sighting(site, name, text, lost, own[0].at.whole, is_data, by_default)


def _trains_nothing(facts: Facts) -> bool:
    """Then it has no wrapper, optimizer or scheduler to save: it converts or evaluates."""
    events = (event for event in facts.events if event.at.whole and getattr(event, "op", "") not in _OF_DCP)
    return not any(isinstance(event, _OF_TRAINING) or event.at.when.by_rank for event in events)


def _models(events: Sequence[Wrap | Save | Load], items: list[Item]) -> Iterator[Model]:
    yield from (event.model for event in events if isinstance(event, Wrap))
    found = (_model_of(thing) for item in items for thing in _things(item))
    yield from (model for model in found if isinstance(model, Model))


def _model_of(thing: Thing | None) -> Thing | None:
    owner = thing.owner if isinstance(thing, State) else thing
    return owner.model if isinstance(owner, Optimizer | Parameter) else owner


def best_known(found: Iterable[Sighting]) -> tuple[Sighting, ...]:
    """A helper is described as its best-informed caller knows it."""
    best: dict[tuple[Site, str], Sighting] = {}
    for each in sorted(found, key=_ignorance):
        best.setdefault((each.site, each.kind), each)
    return tuple(best.values())


def _ignorance(seen: Sighting) -> tuple[object, ...]:
    """That one caller gives a helper plain data says nothing of the caller that gives it a model."""
    known = not seen.lost and not seen.is_data
    where = not seen.caller_in_view, seen.is_data == seen.caller_in_view, not _is_at_launch(seen.lost)
    return (
        not known,
        *where,
        seen.by_default,
        "model" not in seen.text,
        seen.text.count("unknown"),
        seen.text,
        seen.lost,
    )


def _text(events: Sequence[Wrap | Save | Load], items: list[Item]) -> str:
    event = events[0]
    if isinstance(event, Wrap):
        wrappers = (each.model.wrapper for each in events if isinstance(each, Wrap))
        return f"{event.call}: {' or '.join(dict.fromkeys(w.value if w else 'unknown wrapper' for w in wrappers))}"
    held = ", ".join(dict.fromkeys(f"{item.path}: {_of_item(item)}" for item in items))
    path = event.path.text if event.path and event.path.literal else None
    strategy = event.wrapper.value if event.wrapper else None
    return "; ".join(filter(None, [f"{event.call} on {who(event.at.when)}", strategy, path, held]))


def _of_item(item: Item) -> str:
    if item.made_from is None:
        return _describe(item.value)
    return "made from " + (" and ".join(sorted(set(map(_describe, item.made_from)))) or "a loaded file")


def _describe(value: Thing | None) -> str:
    if isinstance(value, Model):
        return f"module ({value.wrapper.value if value.wrapper else 'unknown wrapper'})"
    if isinstance(value, Stateful) and value.kind != "object":
        return value.kind
    if isinstance(value, State):
        owner = type(value.owner).__name__.lower() if value.owner else "unknown"
        return f"{owner} state ({value.layout.value if value.layout else 'unknown layout'})"
    return "unknown" if value is None else getattr(value, "type_name", type(value).__name__.lower())


def _lost(event: Wrap | Save | Load, items: list[Item], is_data: bool) -> str:
    if isinstance(event, Wrap):
        return "" if event.model.wrapper else _AT_LAUNCH
    source = _UNSEEN if event.at.whole else _NO_CALLER
    if event.sink is Sink.LIGHTNING or (event.sink is Sink.TRANSFORMERS and not items):
        return "" if event.wrapper else _AT_LAUNCH
    if all(map(_is_data, items)) and isinstance(event, Load) and event.sink in _LIST_ITEMS:
        return (
            "" if is_data else f"it is not known what takes what it reads: {_UNFOLLOWED if event.at.whole else source}"
        )
    if not items:
        return f"it is not known what it holds: {source}"
    held = [(item.path, thing) for item in items for thing in _things(item)]
    likely = [(path, thing) for path, thing in held if not getattr(_model_of(thing), "unlikely", False)]
    # A way that the program's flags rule out does not count, if another is known.
    held = likely if {path for path, _ in likely} == {path for path, _ in held} else held
    reasons = [_unknown(event, path, thing, source) for path, thing in held]
    return min(filter(None, reasons), key=_is_at_launch, default="")


def _is_at_launch(reason: str) -> bool:
    """That is given as the reason only when nothing else is unknown."""
    return reason == _AT_LAUNCH


def _things(item: Item) -> tuple[Thing | None, ...]:
    return (item.value,) if item.made_from is None else item.made_from


def _is_data(item: Item) -> bool:
    return all(isinstance(thing, Plain | PerRank) for thing in _things(item))


def _unknown(event: Save | Load, path: str, thing: Thing | None, source: str) -> str:
    model = _model_of(thing)
    if (thing.owner if isinstance(thing, State) else thing) is None:
        return f"it is not known what `{path}` is: {source}"
    if model is None:
        return f"it is not known which model `{path}` trains: {source}"
    if not isinstance(model, Model) or model.wrapper or (event.wrapper and event.sink not in _LIST_ITEMS):
        return ""
    if model.framework or event.sink is Sink.TRANSFORMERS:
        return _AT_LAUNCH
    return f"it is not known how `{path}` is wrapped: {source}"
