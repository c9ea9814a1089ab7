"""The disk as a kill would leave it at a few points of a save."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace

from fsdplint.rehearsal.sandbox.copying import Snapshot
from fsdplint.rehearsal.sandbox.disk import Disk
from fsdplint.rehearsal.saves import Save
from fsdplint.rehearsal.tensor_files import is_tensor_file


@dataclass(frozen=True)
class Interruption:
    point: str  # in words that follow "killed"
    snapshot: Snapshot
    site: str


def interruptions(save: Save, disk: Disk) -> list[Interruption]:
    """A half-written file, the moment with the fewest whole files, and the last moment at which some are missing."""
    states = [snapshot for _, snapshot in save.trace] + [save.after]
    between = [
        Interruption(f"just before it {_verb(save, path)} `{disk.name(path)}`", snapshot, operation.site)
        for operation, snapshot in save.trace
        if (path := disk.users(operation.path)) and _is_partial(save, snapshot)
    ]
    # Among equals the later one, which has more of the new checkpoint to mislead a resume.
    barest = min(reversed(between), key=lambda point: _whole_files(save, point.snapshot), default=None)
    if barest and _whole_files(save, barest.snapshot) >= _whole_files(save, save.before):
        barest = None
    halves = []
    for index, (operation, before) in enumerate(save.trace):
        path = disk.users(operation.path)
        versions = [state[path] for state in states[index + 1 :] if path in state and state[path] != before.get(path)]
        whole = max(
            versions[:1] + [each for each in versions if each.kind == "file"], key=lambda e: e.size, default=None
        )
        if operation.action == "write" and whole and whole.size and is_tensor_file(path, whole.source):
            snapshot = {**before, path: replace(whole, size=whole.size // 2)}
            point = Interruption(f"with `{disk.name(path)}` half written", snapshot, operation.site)
            halves.append((path in save.before, path in save.after, whole.size, -index, point))
    # A file that keeps its name is one that a resume may take.
    half = max(halves, key=lambda each: each[:-1])[-1] if halves else None
    chosen = [point for point in (half, barest, between[-1] if between else None) if point]
    return [point for index, point in enumerate(chosen) if point not in chosen[:index]]


def is_intact(save: Save, snapshot: Snapshot) -> bool:
    return all(snapshot.get(file) == save.after[file] for file in save.files)


def _is_partial(save: Save, snapshot: Snapshot) -> bool:
    """Whether the save has begun, and some file of its own is not yet in place."""
    changed = [path for path in snapshot.keys() | save.before.keys() if snapshot.get(path) != save.before.get(path)]
    files = [(path, entry) for path in changed if (entry := snapshot.get(path) or save.before[path]).kind == "file"]
    # Another rank was caught with a small file open. That lasts microseconds, and is not tested.
    if any(not entry.size and save.after.get(path, entry).size and path not in save.files for path, entry in files):
        return False
    has_begun = any(is_tensor_file(path, entry.source) for path, entry in files)
    folders = {os.path.dirname(file) for file in save.files}
    own = [path for path in save.after if path not in save.before and os.path.dirname(path) in folders]
    return has_begun and not (is_intact(save, snapshot) and all(path in snapshot for path in own))


def _whole_files(save: Save, snapshot: Snapshot) -> int:
    """The tensor files that are as they were before the save, or as they are after it."""
    return sum(
        entry.kind == "file" and entry in (save.before.get(path), save.after.get(path))
        for path, entry in snapshot.items()
        if save.before.get(path) != save.after.get(path) and is_tensor_file(path, entry.source)
    )


def _verb(save: Save, path: str) -> str:
    return "replaces" if path in save.before and path in save.after else "makes" if path in save.after else "changes"
