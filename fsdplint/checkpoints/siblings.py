"""A file per rank is a sound way to save shards. This looks for the other ranks' files."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from fsdplint.checkpoints.archives import read_archive
from fsdplint.checkpoints.contents import Entry, RankShard
from fsdplint.checkpoints.entries import Describer
from fsdplint.checkpoints.files import open_file
from fsdplint.checkpoints.limits import Limits, Refusal

_RANK_WORD = re.compile(r"(rank|shard|proc|process|part)[-_.=]?$", re.IGNORECASE)


def other_ranks(path: Path, root: Entry, limits: Limits) -> list[Path]:
    """The files that are named like `path` but for the rank; none unless every rank has one."""
    part = _first_part(root)
    folder = path.absolute().parent
    base = folder.parent
    # The root of a disk, or a bucket, has no others beside it.
    for before, digits, after in _numbers(path.name if base == folder else f"{folder.name}/{path.name}"):
        names = (base / f"{before}{rank:0{_width(digits)}}{after}" for rank in range(2**20))
        present = list(_while_present(names))
        others = [name for rank, name in enumerate(present) if rank != int(digits)]
        if not others or len(others) == len(present) or (part and len(present) < part.ranks):
            continue
        if part and part.rank is not None:
            # `step0.pt` and `step1.pt` are named the same way, but the same rank wrote both.
            if _writer(others[0], limits) not in (None, part.rank):
                return others
        elif _RANK_WORD.search(before):
            return others
    return []


def _numbers(text: str) -> Iterator[tuple[str, str, str]]:
    """Each number in the names of the file and its folder, with the text around it."""
    for match in re.finditer("[0-9]{1,7}", text):
        yield text[: match.start()], match[0], text[match.end() :]


def _width(digits: str) -> int:
    return len(digits) if digits.startswith("0") else 1


def _while_present(paths: Iterator[Path]) -> Iterator[Path]:
    for path in paths:
        if not path.is_file():
            return
        yield path


def _first_part(root: Entry) -> RankShard | None:
    return next((entry.part for _, entry in root.walk() if entry.part), None)


def _writer(path: Path, limits: Limits) -> int | None:
    try:
        with open_file(path) as stream:
            pickle = read_archive(stream, limits, verify=False).pickle
        part = pickle and _first_part(Describer(limits).describe(pickle, restricted=False)[0])
    except (Refusal, OSError):
        return None
    return part.rank if part else None
