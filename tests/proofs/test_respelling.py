"""No name, length or count decides a finding: an edit that keeps a program's meaning keeps its codes and severities.

FSDPLINT_EXAMPLES sets the number of programs that each test tries.
"""

import functools
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st

from tests.proofs.catalogue import proofs
from tests.proofs.edits import AddFlags, Extract, Pad, Rename, Repeat
from tests.rules.markdown import Project

PROGRAMS = {f"{proof} {version}": getattr(proof, version)() for version in ("bad", "good") for proof in proofs()}
NEUTRAL = ("alpha", "beta", "gamma", "delta", "thing", "other_thing", "Widget", "_inner")
LOADED = (
    "update",
    "reset",
    "get",
    "sync",
    "wait",
    "sleep",
    "result",
    "is_last_step",
    "should_save",
    "rand_x",
    "memory",
)
NAMES = st.lists(st.sampled_from(NEUTRAL + LOADED), min_size=1, unique=True).map(tuple)
PLACES = st.integers(0, 200)
EDITS = {
    "rename": st.builds(Rename, PLACES, NAMES),
    "pad": st.builds(Pad, PLACES, st.integers(1, 60)),
    "repeat": st.builds(Repeat, st.integers(1, 30), st.booleans()),
    "extract": st.builds(Extract, PLACES, st.integers(1, 20), st.booleans()),
    "flags": st.builds(AddFlags, PLACES, st.integers(1, 40)),
}
SEQUENCES = {name: st.tuples(edit) for name, edit in EDITS.items()}
SEQUENCES["mixed"] = st.lists(st.one_of(*EDITS.values()), min_size=2, max_size=4)


def findings(files):
    with tempfile.TemporaryDirectory() as folder:
        return {(found.code, found.severity) for found in Project(Path(folder), files).check()}


@functools.cache
def findings_as_written(program):
    return findings(PROGRAMS[program])


@pytest.mark.parametrize("kind", SEQUENCES)
@settings(
    max_examples=int(os.environ.get("FSDPLINT_EXAMPLES", 40)),
    derandomize=True,
    deadline=None,
    report_multiple_bugs=False,
    suppress_health_check=[HealthCheck.too_slow],
)
@given(program=st.sampled_from(list(PROGRAMS)), data=st.data())
def test_the_findings_stay(kind, program, data):
    files = PROGRAMS[program]
    for edit in data.draw(SEQUENCES[kind]):
        files = edit(files)
    for name, text in files.items():
        if text != PROGRAMS[program][name]:
            note(f"# {name}\n{text}")
    assert findings(files) == findings_as_written(program)
