"""Words for `fsdplint sites`: every wrap, save and load, and what is known of it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from fsdplint.engine.outcome import Sighting
from fsdplint_rules.facts import Event, Item, Load, Model, Save, State, Wrap
from fsdplint_rules.wording import who


def sightings(events: Iterable[Event]) -> Iterator[Sighting]:
    for event in events:
        site = event.at.site
        if site is not None and isinstance(event, Wrap):
            wrapper = event.model.wrapper
            yield Sighting(site, "wrap", f"{event.call}: {wrapper.value if wrapper else 'unknown wrapper'}")
        elif site is not None and isinstance(event, Save | Load):
            held = ", ".join(dict.fromkeys(_describe(item) for item in event.items))
            path = event.path.text if event.path and event.path.literal else None
            parts = [f"{event.call} on {who(event.at.when)}", path, held]
            yield Sighting(site, "save" if isinstance(event, Save) else "load", "; ".join(filter(None, parts)))


def _describe(item: Item) -> str:
    value = item.value
    if isinstance(value, Model):
        text = f"module ({value.wrapper.value if value.wrapper else 'unknown wrapper'})"
    elif isinstance(value, State):
        owner = type(value.owner).__name__.lower() if value.owner else "unknown"
        text = f"{owner} state ({value.layout.value if value.layout else 'unknown layout'})"
    else:
        text = "unknown" if value is None else getattr(value, "type_name", type(value).__name__.lower())
    return f"{item.path}: {text}"
