"""Which saves make the entries that a program finds in a folder."""

from __future__ import annotations

import re

from fsdplint_rules.facts import Facts, Path, Save
from fsdplint_rules.facts.resumes import Lookup

_SAME_NAMES = "the folder that is searched is the one that gets files of these names"


def writers(facts: Facts, lookup: Lookup) -> tuple[list[Save], tuple[str, ...]]:
    """The saves that add an entry again and again, and what that rests on."""
    saves = [save for save in facts.of(Save) if save.at.loops or not save.at.whole]
    inside = [save for save in saves if save.final and "{" in _entry(save.final, lookup.folder)]
    if inside or lookup.taken is None:
        return inside, ()
    shape = _shape(lookup.taken)
    alike = [save for save in saves if save.final and _shape(save.final) == shape]
    return (alike, (_SAME_NAMES,)) if "{}" in shape and shape.partition("{}")[0] else ([], ())


def _entry(path: Path, folder: Path) -> str:
    """The entry of the folder that is, or holds, a path. Empty if there is none."""
    if folder.text == ".":
        return "" if path.text.startswith(("/", "{")) else path.text.partition("/")[0]
    return path.text[len(folder.text) :].lstrip("/").partition("/")[0] if path.within(folder) else ""


def _shape(path: Path) -> str:
    return re.sub(r"\{\d+\}", "{}", path.text.rpartition("/")[2])
