"""Gives back, by the live value, what DCP loses when it flattens a container: its class, its keys and empty dicts."""

from __future__ import annotations

import collections
import contextlib
import re
from typing import Any

from torch import nn

from fsdplint_runtime.serialization import atoms, containers, statefuls

_NUMBER = re.compile(r"0|-?[1-9]\d{0,17}")


def mended(saved: Any, live: Any) -> Any:
    """One level deep."""
    opened = containers.opened(live)
    contents = opened[0] if opened else None
    if type(saved) is list and isinstance(contents, list) and all(map(_is_hollow, rest := contents[len(saved) :])):
        return [*saved, *({} for _ in rest)]
    if type(saved) is not dict:
        return saved
    contents = contents if isinstance(contents, dict) else {}
    keys = {str(key): key for key in contents if atoms.is_plain(key)}
    numbered = not any(isinstance(key, str) for key in contents) and all(_NUMBER.fullmatch(str(key)) for key in saved)
    found = {keys.get(key, int(key) if numbered else key): value for key, value in saved.items()}
    found |= {key: {} for key in keys.values() if key not in found and _is_hollow(contents[key])}
    return type(live)(found) if type(live) in (collections.Counter, collections.OrderedDict) else found


def _is_hollow(live: Any) -> bool:
    """Whether DCP would store nothing for it, as for a gradient scaler that is turned off."""
    if isinstance(live, nn.Module):
        return next(live.parameters(), None) is None and not live.state_dict()
    if statefuls.is_stock(live) and (access := statefuls.access(live)):
        with contextlib.suppress(Exception):
            live = access.get()
    return isinstance(live, dict) and all(map(_is_hollow, live.values()))
