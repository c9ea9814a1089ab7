"""A save in one program, and its load in another."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from packaging.specifiers import SpecifierSet

from fsdplint_rules.facts import Event, Facts, Item, Job, Load, Path, Plain, Save, Sink, State
from fsdplint_rules.findings import Finding
from fsdplint_rules.judge import judge
from fsdplint_rules.payloads import file_name, reads_of, restores_of

_ABOUT_CONTENTS = ("FSDP101", "FSDP102", "FSDP108", "FSDP305")


@dataclass(frozen=True)
class Exchange:
    """What a program writes and reads under a file name that it spells out."""

    saves: tuple[Save, ...]
    loads: tuple[tuple[Event, ...], ...]  # each load, then what is done with its result
    versions: tuple[tuple[str, str], ...]
    switches: tuple[bool, bool]  # `Job.allows_globals` and `Job.loads_anything`


def exchange(facts: Facts) -> Exchange | None:
    saves = tuple(save for save in facts.of(Save) if _is_named(save) and any(map(_may_be_refused, save.items)))
    loads = tuple(
        (load, *reads_of(facts, load), *restores_of(facts, load))
        for load in facts.of(Load)
        if _is_named(load) and not any(file_name(save.path) == file_name(load.path) for save in facts.of(Save))
    )
    versions = tuple((name, str(allowed)) for name, allowed in facts.job.versions.items())
    job = facts.job
    return Exchange(saves, loads, versions, (job.allows_globals, job.loads_anything)) if saves or loads else None


def _is_named(event: Save | Load) -> bool:
    return event.sink is Sink.TORCH and event.at.whole and file_name(event.path) is not None


def _may_be_refused(item: Item) -> bool:
    return bool(item.value.prefix) if isinstance(item.value, State) else not isinstance(item.value, Plain | None)


def across(programs: Sequence[Exchange]) -> Iterator[Finding]:
    """No fix is offered, since each program has flags of its own."""
    for reader in programs:
        for load, *uses in reader.loads:
            assert isinstance(load, Load)
            saves = [save for each in programs for save in each.saves if file_name(save.path) == file_name(load.path)]
            if saves := _nearest(saves, load):
                versions = {name: SpecifierSet(allowed) for name, allowed in reader.versions}
                job = Job(versions, allows_globals=reader.switches[0], loads_anything=reader.switches[1])
                apart = [replace(save, at=replace(save.at, entry=-1), path=_elsewhere(save)) for save in saves]
                found = judge(Facts((*apart, load, *uses), job)).findings
                yield from (replace(each, fix=None) for each in found if each.code in _ABOUT_CONTENTS)


def _elsewhere(save: Save) -> Path | None:
    """The numbers of a path's unknown parts mean nothing in another program."""
    return save.path and replace(save.path, text=re.sub(r"\{\d+\}", "{0}", save.path.text))


def _nearest(saves: list[Save], load: Load) -> list[Save]:
    """Those of scripts in the reader's own folder: a repository of examples uses one file name for many things."""
    return [save for save in saves if _folder(save) == _folder(load)]


def _folder(event: Save | Load) -> str:
    start = event.at.chain[0] if event.at.chain else event.at.site
    return os.path.dirname(start.file) if start else ""
