"""What the guard raises and warns of. Importing this does not import torch."""

from __future__ import annotations

import warnings
from collections.abc import Iterable

from fsdplint_rules.findings import Finding


class CheckpointError(Exception):
    """A checkpoint cannot be saved or loaded. When one rank raises it, all do.

    `findings` holds the broken rules. It is empty when the cause is no rule's, such as a full disk.
    """

    def __init__(self, message: str, findings: Iterable[Finding] = ()) -> None:
        super().__init__(message)
        self.findings = list(findings)


class Damaged(CheckpointError):
    """The files were read, and are not those that were saved. A failed request or a state that does not fit is not."""


class CheckpointWarning(UserWarning):
    """The call went through, but something is not as it was given or saved."""


def explain(finding: Finding) -> str:
    where = f"{finding.path}: " if finding.path and finding.path not in finding.message else ""
    return f"{finding.code} ({finding.name}): {where}{finding.message}"


def refusal(findings: Iterable[Finding]) -> CheckpointError:
    findings = list(findings)
    return CheckpointError("\n".join(map(explain, findings)), findings)


def listing(names: Iterable[object], most: int = 8) -> str:
    texts = [str(name) for name in names]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")


def warn(message: str) -> None:
    """From a public function, at its caller."""
    warnings.warn(f"fsdplint: {message}", CheckpointWarning, stacklevel=3)
