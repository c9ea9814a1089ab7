"""What a load did."""

from __future__ import annotations

import zlib
from dataclasses import astuple, dataclass

from fsdplint_runtime.coordination.coordinator import Coordinator
from fsdplint_runtime.errors import listing


@dataclass(frozen=True, repr=False)
class LoadReport:
    """Paths such as `state["model"]["head.weight"]`. The same on all ranks."""

    loaded: list[str]
    missing: list[str]  # in the state, and not in the checkpoint
    unexpected: list[str]  # in the checkpoint, and not loaded

    def __str__(self) -> str:
        odd = (("missing", self.missing), ("unexpected", self.unexpected))
        parts = (f"{len(paths)} {word}" + (f" ({listing(paths, 3)})" if paths else "") for word, paths in odd)
        return ", ".join((f"{len(self.loaded)} loaded", *parts))

    def __repr__(self) -> str:
        return f"<LoadReport: {self}>"


def agreed(coordinator: Coordinator, own: LoadReport) -> LoadReport:
    """Pipeline stages have different reports. One rank of each kind sends its own."""

    def senders(digests: list[int]) -> set[int]:
        return set({digest: rank for rank, digest in enumerate(digests)}.values())

    def join(reports: list[LoadReport | None]) -> LoadReport:
        columns = zip(*(astuple(each) for each in reports if each), strict=True)
        loaded, missing, unexpected = ([*dict.fromkeys(path for each in column for path in each)] for column in columns)
        return LoadReport(loaded, missing, unexpected)

    ranks = coordinator.meet("comparing the reports", lambda: zlib.crc32(repr(astuple(own)).encode()), senders)
    if len(ranks) == 1:
        return own
    return coordinator.meet("joining the reports", lambda: own if coordinator.rank in ranks else None, join)
