"""The way from a state down to one of its values."""

from __future__ import annotations

import json
from collections.abc import Hashable

Keys = tuple[Hashable, ...]


def subscript(key: object) -> str:
    return f"[{json.dumps(key, ensure_ascii=False) if type(key) is str else repr(key)}]"


def spell(keys: Keys, root: str = "state") -> str:
    return root + "".join(map(subscript, keys))


def attributes(name: str) -> str:
    """A dotted module name as Python: "layers.5" gives ".layers[5]"."""
    steps = name.split(".") if name else []
    return "".join(
        f"[{step}]" if step.isdigit() else f".{step}" if step.isidentifier() else subscript(step) for step in steps
    )
