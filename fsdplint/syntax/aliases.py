"""Other names under which a function or class gets called, as far as masked text shows them."""

from __future__ import annotations

import re

_IMPORT = re.compile(r"import\b(?:[ \t]*\([^)]*|(?:\\\n|[^\n;])*)")
_RENAMED = re.compile(r"\b(\w+)[\s\\]+as[\s\\]+(\w+)")
# `save = torch.save`, `self.save = torch.save` and `wrap = partial(FSDP, ...)`
_ASSIGNED = re.compile(
    r"\n([ \t]*)(?:self\.)?(\w+) ?= ?(?:(?:\w+\.)*([^\W\d]\w*) *(?=\n)|(?:functools\.)?partial\(\s*(?:\w+\.)*(\w+))"
)
_SUBCLASS = re.compile(r"class[ \t]+(\w+)\(([^()=]*)")
_LAST_NAME = re.compile(r"\b(\w+)(?![\w.])")
_DEFERRED = re.compile(r"partial\(\s*(?:\w+\.)*(\w+)")


def aliases(masked: str, called: frozenset[str]) -> tuple[tuple[str, str], ...]:
    """Pairs of a name and the name that a call of it may stand for. A local one counts only if it is `called`."""
    pairs = [(new, old) for line in _IMPORT.findall(masked) if "as" in line for old, new in _RENAMED.findall(line)]
    for indent, new, plain, partial in _ASSIGNED.findall("\n" + masked):
        if not indent or new in called:
            pairs.append((new, plain or partial))
    pairs += [(name, base) for name, bases in _SUBCLASS.findall(masked) for base in _LAST_NAME.findall(bases)]
    return tuple(dict.fromkeys(pair for pair in pairs if pair[0] != pair[1]))


def deferred_calls(masked: str) -> list[str]:
    """The functions that are handed to `partial`."""
    return _DEFERRED.findall(masked) if "partial(" in masked else []
