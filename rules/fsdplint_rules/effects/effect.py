"""The form of an effect."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Effect:
    roles: Mapping[str, str] = field(default_factory=dict)  # each with its usual argument, or "" for none
    options: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # each with its choices, if it has any
    required: tuple[str, ...] = ()
    # 2: a function that calls it is worth analysing. 1: it is worth following from such a function.
    interest: int = 0


def effect(roles: str = "", options: str = "", interest: int = 0) -> Effect:
    """Roles are written `role=argument`; options `option=choice,choice`, with a `!` before those that are required."""
    parsed = {name: choices for name, _, choices in (option.partition("=") for option in options.split())}
    return Effect(
        {role: spec for role, _, spec in (role.partition("=") for role in roles.split())},
        {name.lstrip("!"): tuple(choices.split(",")) if choices else () for name, choices in parsed.items()},
        tuple(name[1:] for name in parsed if name.startswith("!")),
        interest,
    )
