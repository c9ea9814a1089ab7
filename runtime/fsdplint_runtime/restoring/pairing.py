"""Which saved parameter each of an optimizer's parameters is."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from fsdplint_runtime.capture.members import Member
from fsdplint_runtime.errors import CheckpointError, listing
from fsdplint_runtime.serialization.notes import Note
from fsdplint_runtime.storage.header import Stored

Name = str | int


def pair(groups: list[list[Member]], saved: dict[str, Any], note: Note) -> dict[Name, Name]:
    """By name, then by alias, and what has neither by position."""
    wanted: list[list[Name]] = [list(group["params"]) for group in saved["param_groups"]]
    if len(groups) != len(wanted):
        raise CheckpointError(f"it has {len(groups)} parameter groups, but {len(wanted)} in the checkpoint")
    members = [member for group in groups for member in group]
    names = [name for group in wanted for name in group]
    pairs: dict[Name, Name] = {name: name for name in {each.name for each in members} & set(names) if _is_given(name)}
    aliases = {each.name: each.alias for each in members}, {name: note.get("aliases", {}).get(name) for name in names}
    if all(any(map(_is_given, side)) for side in aliases):  # a given name then matches itself or nothing
        aliases = _numbered(aliases[0]), _numbered(aliases[1])
    here, there = map(_labels, aliases)
    pairs |= {here[label]: there[label] for label in here.keys() & there.keys()}
    taken = set(pairs.values())
    for index, (group, others) in enumerate(zip(groups, wanted, strict=True)):
        new = [member for member in group if member.name not in pairs]
        old = [name for name in others if name not in taken]
        moved = {pairs[member.name] for member in group if member.name in pairs} ^ (taken & set(others))
        renamed = any(_is_given(member.name) for member in new) and any(map(_is_given, old))
        if moved or renamed or len(new) != len(old):
            sides = [f"{name} is in another group" for name in sorted(moved, key=str)]
            sides += [f"{member.alias or member.name} is only here" for member in new]
            sides += [f"{name} is only saved" for name in old]
            raise CheckpointError(f"its parameter group {index} is not the saved one: {listing(sides)}")
        pairs |= {member.name: name for member, name in zip(new, old, strict=True)}
    _require_shapes(members, pairs, saved, note)
    return pairs


def pair_some(groups: list[list[Member]], saved: dict[str, Any], note: Note) -> dict[Name, Name]:
    """For `strict=False`: as `pair`, or else only the parameters that have one name on both sides."""
    names = {name for group in saved["param_groups"] for name in group["params"]}
    members = [member for group in groups for member in group]
    try:
        return pair(groups, saved, note)
    except CheckpointError:
        if not any(map(_is_given, names)):
            raise
    pairs: dict[Name, Name] = {name: name for name in {each.name for each in members} & names if _is_given(name)}
    _require_shapes([each for each in members if each.name in pairs], pairs, saved, note)
    return pairs


def _require_shapes(members: list[Member], pairs: dict[Name, Name], saved: dict[str, Any], note: Note) -> None:
    for member in members:
        name = pairs[member.name]
        noted, state = note.get("shapes", {}).get(name), saved["state"].get(name)
        if member.shape is not None and (shape := _misfit(member.shape, noted, state)):
            raise CheckpointError(
                f"its parameter {member.alias or member.name} has shape {member.shape}, but the saved one in "
                f"its place, {name}, has {shape}"
            )


def _is_given(name: Name) -> bool:
    """Whether a module in the state gives this name. Other parameters are numbered."""
    return isinstance(name, str)


def _numbered(aliases: dict[Name, str | None]) -> dict[Name, str | None]:
    return {name: alias for name, alias in aliases.items() if not _is_given(name)}


def _labels(aliases: Mapping[Name, str | None]) -> dict[str, Name]:
    """Without the start that all have in common, as one side may count from a module further out than the other."""
    steps = {name: label.split(".") for name, alias in aliases.items() if isinstance(label := alias or name, str)}
    levels = zip(*(each[:-1] for each in steps.values() if len(each) > 1), strict=False)
    shared = len(list(itertools.takewhile(lambda level: len(set(level)) == 1, levels)))
    labels = {".".join(each[shared:] or each): name for name, each in steps.items()}
    return labels if len(labels) == len(steps) else {}


def _misfit(shape: Sequence[int], noted: Sequence[int] | None, state: Any) -> str | None:
    """Format 1 notes no shapes, but most moments have their parameter's, or 1 where they are factored."""
    if noted is not None:
        return None if tuple(noted) == tuple(shape) else str(tuple(noted))
    held = state.values() if isinstance(state, dict) else ()
    moments = [each.shape for each in held if isinstance(each, Stored) and len(each.shape) == len(shape) > 0]
    fits = any(all(size in (1, own) for size, own in zip(each, shape, strict=True)) for each in moments)
    return str(tuple(moments[0])) if moments and not fits else None
