"""Every wrap, save and load, what is known of it, and where the thread was lost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from fsdplint_rules.facts import Facts, Item, Load, Model, Optimizer, Restore, Save, Sink, State, Thing, Wrap
from fsdplint_rules.places import Site
from fsdplint_rules.wording import who

_NO_CALLER = "no caller in view passes it; annotate the parameter, or check the calling script with this file"
_UNSEEN = "it comes from code that was not followed; annotate it, or describe that call under `models`"
_AT_LAUNCH = "the wrapper is chosen at launch, and no config or launch script says which; set `sharding`"
_LIST_ITEMS = (Sink.TORCH, Sink.TENSORS, Sink.DCP, Sink.GUARD, Sink.FABRIC)


@dataclass(frozen=True)
class Sighting:
    site: Site
    kind: str  # "wrap", "save" or "load"
    text: str
    lost: str = ""  # where the thread was lost, and the remedy; empty if it is understood
    caller_in_view: bool = True


def sightings(facts: Facts) -> Iterator[Sighting]:
    """One for each way to each site. Under all flags on that way it must be understood."""
    ways: dict[tuple[Site, int, tuple[Site, ...]], list[Wrap | Save | Load]] = {}
    for event in facts.events:
        if isinstance(event, Wrap | Save | Load) and event.at.site is not None:
            ways.setdefault((event.at.site, event.at.entry, event.at.chain), []).append(event)
    restores: defaultdict[int | None, list[Restore]] = defaultdict(list)
    for restore in facts.of(Restore):
        restores[restore.load].append(restore)
    for (site, _, _), events in ways.items():
        for kind, name in ((Wrap, "wrap"), (Save, "save"), (Load, "load")):
            if own := [event for event in events if isinstance(event, kind)]:
                items = [item for event in own for item in _items(event, restores)]
                lost = next(filter(None, (_lost(event, _items(event, restores)) for event in own)), "")
                yield Sighting(site, name, _text(own, items), lost, own[0].at.whole)


def best_known(found: Iterable[Sighting]) -> tuple[Sighting, ...]:
    """A helper is described as its best-informed caller knows it."""
    best: dict[tuple[Site, str], Sighting] = {}
    for each in sorted(
        found, key=lambda s: (bool(s.lost), not s.caller_in_view, s.text.count("unknown"), s.text, s.lost)
    ):
        best.setdefault((each.site, each.kind), each)
    return tuple(best.values())


def _items(event: Wrap | Save | Load, restores: Mapping[int | None, list[Restore]]) -> list[Item]:
    if isinstance(event, Wrap):
        return []
    if isinstance(event, Save) or event.items:
        return list(event.items)
    keys = ("".join(f"[{key!r}]" if key is not None else "[...]" for key in each.keys) for each in restores[event.id])
    return [Item(each.target, f"checkpoint{key}") for each, key in zip(restores[event.id], keys, strict=True)]


def _text(events: Sequence[Wrap | Save | Load], items: list[Item]) -> str:
    event = events[0]
    if isinstance(event, Wrap):
        wrappers = (each.model.wrapper for each in events if isinstance(each, Wrap))
        return f"{event.call}: {' or '.join(dict.fromkeys(w.value if w else 'unknown wrapper' for w in wrappers))}"
    held = ", ".join(dict.fromkeys(f"{item.path}: {_describe(item.value)}" for item in items))
    path = event.path.text if event.path and event.path.literal else None
    strategy = event.wrapper.value if event.wrapper else None
    return "; ".join(filter(None, [f"{event.call} on {who(event.at.when)}", strategy, path, held]))


def _describe(value: Thing | None) -> str:
    if isinstance(value, Model):
        return f"module ({value.wrapper.value if value.wrapper else 'unknown wrapper'})"
    if isinstance(value, State):
        owner = type(value.owner).__name__.lower() if value.owner else "unknown"
        return f"{owner} state ({value.layout.value if value.layout else 'unknown layout'})"
    return "unknown" if value is None else getattr(value, "type_name", type(value).__name__.lower())


def _lost(event: Wrap | Save | Load, items: list[Item]) -> str:
    if isinstance(event, Wrap):
        return "" if event.model.wrapper else _AT_LAUNCH
    if event.sink not in _LIST_ITEMS:
        return "" if event.wrapper else _AT_LAUNCH
    source = _UNSEEN if event.at.whole else _NO_CALLER
    if not items:
        return "what it reads is not seen to reach a model, an optimizer or a scheduler"
    for item in items:
        owner = item.value.owner if isinstance(item.value, State) else item.value
        model = owner.model if isinstance(owner, Optimizer) else owner
        if owner is None:
            return f"it is not known what `{item.path}` is: {source}"
        if model is None:
            return f"it is not known which model `{item.path}` trains: {source}"
        if isinstance(model, Model) and model.wrapper is None:
            return f"it is not known how `{item.path}` is wrapped: {_AT_LAUNCH if model.framework else source}"
    return ""
