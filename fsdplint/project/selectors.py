"""Which rules the settings select."""

from __future__ import annotations

from collections.abc import Iterable

from fsdplint.project.settings import Settings

UNCHECKED_FILE = "FSDP001"
UNUSED_SUPPRESSION = "FSDP002"
_OPT_IN = (UNUSED_SUPPRESSION, "FSDP314")  # as the catalogue has them, which is too slow to load for this


def is_selected(code: str, settings: Settings) -> bool:
    """The most specific selector decides, and `ignore` wins a tie."""
    chosen = specificity(code, (*(settings.select or ()), *settings.extend_select))
    # Selecting a few rules must not make an unreadable file pass in silence.
    if code == UNCHECKED_FILE or (settings.select is None and code not in _OPT_IN):
        chosen = max(chosen, 0)
    return chosen > specificity(code, settings.ignore)


def specificity(code: str, selectors: Iterable[str]) -> int:
    """The length of the longest selector that covers `code`; -1 if none does."""
    prefixes = ("" if selector == "ALL" else selector for selector in selectors)
    return max((len(prefix) for prefix in prefixes if code.startswith(prefix)), default=-1)
