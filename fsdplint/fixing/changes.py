"""Changed files: shown as a diff, or written all together."""

from __future__ import annotations

import contextlib
import difflib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from fsdplint.project.documents import Document
from fsdplint.project.staging import staged


class WriteError(OSError):
    """A fix could not be written. The text names the file and the cause."""


@dataclass(frozen=True)
class Change:
    file: str  # absolute
    before: bytes
    after: bytes


def read_file(file: str) -> bytes:
    return Path(file).read_bytes()


def diff(changes: Iterable[Change], directory: str) -> bytes:
    """A unified diff of the bytes, which `patch -p1` and `git apply` take in `directory`."""
    return b"".join(line for change in changes for line in _diff(change, directory))


def changed_text(change: Change) -> tuple[str, str]:
    """The text before and after, as rows and columns count it."""
    return Document(change.file, change.before).text, Document(change.file, change.after).text


def write(changes: Sequence[Change]) -> None:
    """Replace every file or none, each in one step. Raises `WriteError`."""
    # A link stays a link: the file behind it is the one that is replaced.
    targets = [os.path.realpath(change.file) for change in changes]
    with contextlib.ExitStack() as temporaries:
        pairs = [_stage(change, target, temporaries) for change, target in zip(changes, targets, strict=True)]
        with contextlib.ExitStack() as undo:
            for change, target, (new, old) in zip(changes, targets, pairs, strict=True):
                with _blaming(change.file):
                    os.replace(new, target)
                undo.callback(os.replace, old, target)
            undo.pop_all()


def _stage(change: Change, target: str, temporaries: contextlib.ExitStack) -> tuple[str, str]:
    """The old bytes are staged too, so that going back needs no free space."""
    with _blaming(change.file):
        if read_file(target) != change.before:
            raise OSError("it changed while it was being checked")
        if not os.access(target, os.W_OK):
            raise OSError("it is read-only")
        new = temporaries.enter_context(staged(target, change.after))
        return new, temporaries.enter_context(staged(target, change.before))


@contextlib.contextmanager
def _blaming(file: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WriteError(f"cannot fix {file}: {error.strerror or error}. No file was changed.") from error


def _diff(change: Change, directory: str) -> Iterator[bytes]:
    name = os.fsencode(Path(os.path.relpath(change.file, directory)).as_posix())
    name += b"\t" if b" " in name else b""  # tells `patch` where the name ends
    before, after = (_lines(data) for data in (change.before, change.after))
    for line in difflib.diff_bytes(difflib.unified_diff, before, after, b"a/" + name, b"b/" + name):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def _lines(data: bytes) -> list[bytes]:
    *whole, rest = data.split(b"\n")
    return [line + b"\n" for line in whole] + ([rest] if rest else [])
