"""Findings and diagnostics as JSON text, and back. Reading builds nothing but fsdplint's own dataclasses and enums."""

from __future__ import annotations

import dataclasses
import enum
from importlib import import_module
from typing import Any

from fsdplint.syntax.codec import Codec, Form

_HOMES = ("fsdplint_rules.", "fsdplint.engine.", "fsdplint.diagnostics")


def _condition(*ranks: Any) -> object:
    from fsdplint_rules.conditions import only

    return only(*ranks)


def _class(tag: str) -> Any:
    module, _, name = tag.rpartition(".")
    if module.startswith(_HOMES) and not module.endswith("__main__"):
        kind = getattr(import_module(module), name, None)
        if isinstance(kind, enum.EnumMeta) or (isinstance(kind, type) and dataclasses.is_dataclass(kind)):
            return kind
    raise ValueError(f"{tag} is not a class that the cache holds")


# A condition's tests mean nothing outside the analysis that made them, so only its ranks are kept.
_FORMS = {"Condition": Form("?", lambda condition: condition.ranks, _condition)}
_CODEC = Codec(lambda kind: f"{kind.__module__}.{kind.__name__}", _class, _FORMS)
dumps, loads = _CODEC.dumps, _CODEC.loads
