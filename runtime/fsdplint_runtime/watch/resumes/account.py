"""The few lines that tell a user what a load has brought back."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence

from fsdplint_runtime.watch.memory import Memory
from fsdplint_runtime.watch.reporter import place
from fsdplint_runtime.watch.resumes.contents import COUNTS, Entry, Keys, Kind
from fsdplint_runtime.watch.resumes.run import Run
from fsdplint_runtime.watch.resumes.start import Read

_MOST_NAMED = 8
_UNSEEN = "no saved value seen"


def account(memory: Memory, run: Run) -> str:
    reads = [read for read in run.start.reads if read.used or (read in run.own and read.is_with(run.main))]
    several = len({read.path for read in reads}) > 1
    restored = [_name(read, entry, several) for read in reads for entry in read.entries if entry.taken]
    unread = [_name(read, entry, several) for read in reads for entry in _unread(memory, run, read)]
    unread += [key for read in reads for key in read.skipped]
    unsure = any(read.by_user and run.mentions.reads_any(read.at.site) for read in reads)
    lines = [
        f"{place(run.main.at.site)}: fsdplint: this is the first step after loading {_paths(reads)}",
        f"restored: {_listed(restored)}",
        f"not read{' by name' * bool(unsure and unread)}: {_listed(unread)}",
        "; ".join(_figures(run)),
    ]
    return "\n    ".join(lines)


def _unread(memory: Memory, run: Run, read: Read) -> Iterator[Entry]:
    """Only what is sure. An object of the user's own class takes its state unseen."""
    schedulers = [each for each, _ in memory.schedulers.items() if each.optimizer is run.optimizer()]
    fresh = {
        Kind.OPTIMIZER: not run.standing.has_moments or read not in run.own,
        Kind.SCHEDULER: any(each.last_epoch == 0 for each in schedulers),
    }
    for entry in read.entries:
        counts = run.position is not None and run.position.keys == entry.keys
        if entry.taken or counts:
            continue
        if fresh.get(entry.kind) or (read.by_user and not run.mentions.reads(entry.keys)):
            yield entry


def _figures(run: Run) -> Iterator[str]:
    if position := run.position:
        name = _dotted(position.keys) if position.keys else position.counter.name
        yield f"{name}: {position.counter.value} (saved {position.saved})"
    else:
        saved = [(keys, value) for keys, value in run.main.numbers.items() if COUNTS.search(str(keys[-1]))]
        for keys, value in saved[:2]:
            now = run.counts.get(str(keys[-1]), "not seen to go on")
            yield f"{_dotted(keys)}: {now} (saved {value})"
    standings = [entry.standing for entry in run.entries(Kind.OPTIMIZER) if entry.standing]
    live = run.standing
    was = max(standings, key=lambda each: (each == live, len(each.rates) == len(live.rates)), default=None)
    yield f"learning rate: {_rates(live.rates)} ({f'saved {_rates(was.rates)}' if was else _UNSEEN})"
    count = _UNSEEN if was is None or was.count is None else f"saved {was.count}"
    if live.count is not None or (not live.has_moments and (was is None or was.count is not None)):
        yield f"optimizer's step count: {live.count or 0} ({count})"


def _name(read: Read, entry: Entry, several: bool) -> str:
    file = os.path.basename(read.path)
    if not entry.keys:
        return f"{entry.kind.value} ({file})" if several else entry.kind.value
    return f"{_dotted(entry.keys)} ({file})" if several else _dotted(entry.keys)


def _dotted(keys: Keys) -> str:
    return ".".join(map(str, keys))


def _paths(reads: Sequence[Read]) -> str:
    paths = list(dict.fromkeys(read.path for read in reads))
    by_one_call = len({read.chain for read in reads}) == 1 and all(map(os.path.isabs, paths))
    return os.path.commonpath(paths) if by_one_call else _listed(paths)


def _rates(rates: Iterable[float]) -> str:
    return _listed([f"{rate:.4g}" for rate in rates])


def _listed(names: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - _MOST_NAMED} more" if len(distinct) > _MOST_NAMED else ""
    return ", ".join(distinct[:_MOST_NAMED]) + more or "nothing"
