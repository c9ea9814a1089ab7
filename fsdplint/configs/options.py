"""Looking into, and combining, trees of settings."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from fsdplint_rules.facts import Option
from fsdplint_rules.places import Site


def named(options: Iterable[Option], *keys: str) -> Option | None:
    """The last option with one of these keys."""
    found = [option for option in options if option.key in keys]
    return found[-1] if found else None


def child(option: Option | None, *path: str) -> Option | None:
    for key in path:
        option = named(option.children or (), key) if option else None
    return option


def constant(option: Option | None) -> object:
    return option.value if option and option.known else None


def text_of(option: Option | None) -> str:
    value = constant(option)
    return value if isinstance(value, str) else ""


def count(option: Option | None) -> int | None:
    text = str(constant(option))
    return int(text) if text.isdecimal() and len(text) < 20 else None


def site_of(option: Option | None) -> Site | None:
    return (option.key_site or option.value_site) if option else None


def mapping(key: str, children: Iterable[Option]) -> Option:
    return Option(key, children=tuple(children))


def merged(base: Iterable[Option], overrides: Iterable[Option]) -> tuple[Option, ...]:
    """Mappings are joined at every depth; any other value is replaced."""
    options = {option.key: option for option in base}
    for option in overrides:
        old = options.get(option.key)
        if old and old.children is not None and option.children is not None:
            option = replace(old, children=merged(old.children, option.children))
        options[option.key] = option
    return tuple(options.values())


def nested(option: Option) -> Option:
    """Turn the key `a.b` into a mapping `a` that holds `b`."""
    *parents, last = option.key.split(".", 16)
    option = replace(option, key=last)
    for parent in reversed(parents):
        option = mapping(parent, [option])
    return option


def mappings(option: Option, parent: Option | None = None) -> Iterator[tuple[Option, Option | None]]:
    """Every mapping of a tree, with the one that holds it."""
    if option.children is not None:
        yield option, parent
        for inner in option.children:
            yield from mappings(inner, option)
