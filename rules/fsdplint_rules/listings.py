"""Which saves make the entries that a program finds in a folder."""

from __future__ import annotations

import re
from pathlib import PurePosixPath

from fsdplint_rules.facts import Facts, Path, Save
from fsdplint_rules.facts.resumes import Lookup
from fsdplint_rules.payloads import file_name
from fsdplint_rules.timeline import before

_SAME_NAMES = "the folder that is searched is the one that gets files of these names"


def writers(facts: Facts, lookup: Lookup) -> tuple[list[Save], tuple[str, ...]]:
    """The saves that write an entry again and again, and what that rests on."""
    saves = [save for save in facts.of(Save) if save.at.loops or not save.at.whole]
    inside = [save for save in saves if save.final and _is_candidate(_entry(save.final, lookup.folder), lookup)]
    if inside or lookup.taken is None:
        return inside, ()
    if (name := file_name(lookup.taken)) and _entry(lookup.taken, lookup.folder):
        # A part of the checkpoint, such as one that a callback adds.
        named = (save for save in facts.of(Save) if file_name(save.final) == name and before(lookup.at, save.at))
        alike = [save for save in named if save.final and save.final.parts and not _entry(save.final, lookup.folder)]
    elif re.match(r"[a-zA-Z]", lookup.pattern):
        alike = [save for save in saves if save.final and _matches(save.final.text, lookup.pattern)]
    else:
        shape = _shape(lookup.taken)
        is_telling = "{}" in shape and shape.partition("{}")[0]
        alike = [save for save in saves if is_telling and save.final and _shape(save.final) == shape]
    return alike, (_SAME_NAMES,) * bool(alike)


def _is_candidate(entry: str, lookup: Lookup) -> bool:
    """A fixed name counts only if the search's pattern takes it."""
    return "{" in entry or (bool(entry) and _matches(entry, lookup.pattern.partition("/")[0]))


def _matches(text: str, pattern: str) -> bool:
    """Unknown parts of a name are taken for numbers."""
    numbered, loose = (re.sub(r"\{\d+\}", part, each) for each, part in ((text, "0"), (pattern, "*")))
    return bool(pattern) and PurePosixPath(numbered).match(loose)


def _entry(path: Path, folder: Path) -> str:
    """The entry of the folder that is, or holds, a path. Empty if there is none."""
    if folder.text == ".":
        return "" if path.text.startswith(("/", "{")) else path.text.partition("/")[0]
    return path.text[len(folder.text) :].lstrip("/").partition("/")[0] if path.within(folder) else ""


def _shape(path: Path) -> str:
    return re.sub(r"\{\d+\}", "{}", path.text.rpartition("/")[2])
