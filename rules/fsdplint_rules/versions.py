"""Whether a project's library versions lie in a given range.

The version in use is the newest that the project allows, since that is what an installer picks.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Mapping

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from fsdplint_rules.facts import Job

_OLDEST, _NEWEST = Version("0.0.1"), Version("9999")


class Exposure(enum.IntEnum):
    RULED_OUT = 0
    ALLOWED = 1  # the version in use is outside the range, but the project would accept one inside
    IN_USE = 2


def exposure(job: Job, affects: Mapping[str, str]) -> Exposure:
    """How far the job is exposed to something that needs each of these libraries to be in its range."""
    return min(
        (_exposure(str(job.versions.get(library, "")), versions) for library, versions in affects.items()),
        default=Exposure.IN_USE,
    )


def uses(job: Job, library: str, versions: str) -> bool:
    return exposure(job, {library: versions}) is Exposure.IN_USE


@functools.cache
def _exposure(declared: str, affected: str) -> Exposure:
    allowed, inside = SpecifierSet(declared, prereleases=True), SpecifierSet(affected, prereleases=True)
    samples = _samples(allowed) | _samples(inside)
    candidates = [version for version in samples if version in allowed] or [_NEWEST]
    # A nightly build behaves like the release that it leads to.
    hits = [Version(version.base_version) in inside for version in sorted(candidates)]
    if hits[-1]:
        return Exposure.IN_USE
    return Exposure.ALLOWED if any(hits) else Exposure.RULED_OUT


def _samples(versions: SpecifierSet) -> set[Version]:
    """A version at each bound and one just above it, so that every stretch between two bounds has a member."""
    samples = {_OLDEST, _NEWEST}
    for specifier in versions:
        try:
            bound = Version(specifier.version.removesuffix(".*"))
        except InvalidVersion:
            continue
        samples |= {bound, Version(f"{bound.base_version}.0.0.0.1")}
    return samples
