"""The findings that a project already had, so that only new ones fail."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace

from fsdplint.diagnostics import Diagnostic
from fsdplint.project.documents import Documents
from fsdplint.project.settings import SettingsError
from fsdplint.project.staging import staged
from fsdplint.reports.identity import Identity, identify

VERSION = 1
_FIELDS = ("file", "code", "scope", "source")
# Such an entry would stand for every fault in its file, and for any later reason that the file goes unchecked.
_UNCHECKED_FILE = "FSDP001"


@dataclass(frozen=True)
class Baseline:
    file: str
    entries: tuple[Identity, ...] = ()

    @property
    def root(self) -> str:
        """Paths start from the baseline's own folder, so that they hold wherever a check is run from."""
        return os.path.dirname(self.file)

    @classmethod
    def read(cls, file: str) -> Baseline:
        """Raises SettingsError."""
        try:
            with open(file, "rb") as stream:
                entries = _entries(json.loads(stream.read()))
        except FileNotFoundError:
            raise SettingsError(f"the baseline {file} does not exist; --update-baseline writes it") from None
        except OSError as error:
            raise SettingsError(f"the baseline {file} cannot be read: {error.strerror}") from None
        except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
            raise SettingsError(f"the baseline {file} is not valid JSON: {error}") from None
        except ValueError as error:
            raise SettingsError(f"the baseline {file} cannot be used: {error}") from None
        return cls(file, tuple(entry for entry in entries if can_hold(entry.code)))

    def new(self, diagnostics: Sequence[Diagnostic], documents: Documents) -> list[Diagnostic]:
        """Those that it does not hold. An entry answers for one finding, so a second copy of a fault is new."""
        unclaimed = Counter(self.entries)
        identities = (identify(diagnostic, documents, self.root) for diagnostic in diagnostics)
        left = [pair for pair in zip(diagnostics, identities, strict=True) if not _claim(unclaimed, pair[1])]
        # What is left may have moved to another function, or its function may have been renamed.
        unclaimed = Counter(replace(entry, scope="") for entry in unclaimed.elements())
        return [diagnostic for diagnostic, identity in left if not _claim(unclaimed, replace(identity, scope=""))]

    def updated(
        self, diagnostics: Sequence[Diagnostic], documents: Documents, was_checked: Callable[[str, str], bool]
    ) -> Baseline:
        """Holds `diagnostics`, and the old entries whose file and code this run did not look at."""
        unchecked = {diagnostic.file for diagnostic in diagnostics if diagnostic.code == _UNCHECKED_FILE}

        def is_renewed(file: str, code: str) -> bool:
            return file not in unchecked and was_checked(file, code)

        found = [identify(each, documents, self.root) for each in diagnostics if is_renewed(each.file, each.code)]
        kept = [
            entry
            for entry in self.entries
            if not is_renewed(os.path.normpath(os.path.join(self.root, entry.file)), entry.code)
        ]
        return replace(self, entries=tuple(sorted(found + kept)))

    def write(self) -> None:
        """In one step, so that a full disk leaves the old baseline whole."""
        document = {"version": VERSION, "findings": [asdict(entry) for entry in self.entries]}
        target = os.path.realpath(self.file)
        try:
            os.makedirs(os.path.dirname(target), exist_ok=True)
            with staged(target, (json.dumps(document, indent=2) + "\n").encode("ascii")) as draft:
                os.replace(draft, target)
        except OSError as error:
            raise SettingsError(f"the baseline {self.file} cannot be written: {error.strerror}") from None


def can_hold(code: str) -> bool:
    return code != _UNCHECKED_FILE


def _claim(unclaimed: Counter[Identity], identity: Identity) -> bool:
    if not unclaimed[identity]:
        return False
    unclaimed[identity] -= 1
    return True


def _entries(document: object) -> tuple[Identity, ...]:
    if not isinstance(document, dict) or type(document.get("version")) is not int:
        raise ValueError("it has no `version` that is a whole number")
    if document["version"] != VERSION:
        raise ValueError(f"it has version {document['version']}, and this fsdplint reads version {VERSION}")
    if not isinstance(document.get("findings"), list):
        raise ValueError("it has no list of `findings`")
    return tuple(_entry(number, row) for number, row in enumerate(document["findings"], 1))


def _entry(number: int, row: object) -> Identity:
    values = [row.get(field) if isinstance(row, dict) else None for field in _FIELDS]
    for field, value in zip(_FIELDS, values, strict=True):
        if not isinstance(value, str):
            raise ValueError(f"finding {number} has no text for `{field}`")
    file, code, scope, source = map(str, values)
    return Identity(file.replace("\\", "/"), code, scope, source)
