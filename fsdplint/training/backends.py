"""Flags that are named after a way to distribute a model, such as `use_fsdp`. They only ever silence a finding."""

from __future__ import annotations

import functools
import re

from fsdplint.training.objects import Wrapping
from fsdplint.training.trace import Trace
from fsdplint_rules.conditions import Condition, holds
from fsdplint_rules.facts import Wrapper

_FLAG = re.compile(
    r"_?((use|using|enable|is|with|apply)_)?(?P<backend>fsdp_?(1|2|version)?|sharded|deepspeed|zero_?3|ddp)"
    r"(_(enabled|mode|model|eval|active|on|wrapped|plugin|strategy))?",
    re.IGNORECASE,
)


@functools.lru_cache(maxsize=65536)
def named(word: str) -> str | None:
    match = _FLAG.fullmatch(word.rpartition(".")[2])
    return match["backend"].lower().replace("_", "") if match else None


def is_plausible(run: Trace, when: Condition, wrapping: Wrapping) -> bool:
    """A flag that the wrap did not depend on most likely stands for the same choice as one that it did."""
    wrapper = wrapping.wrapper
    if wrapper is None:
        return True
    own = {word for test in wrapping.when.tests for word in run.tests.names.get(test, "").split()}
    subjects = [run.tests.subjects[test] for test in wrapping.when.tests if test in run.tests.subjects]
    for test in when.tests - wrapping.when.tests:
        subject, linked = run.tests.subjects.get(test, (None, True))
        if any(subject == other and not (linked and also) for other, also in subjects):
            return False  # another test of the value that chose the wrapper: `> 1` there, `== 1` here
        name = run.tests.names.get(test, "")
        if wrapper.flat and name.upper().endswith("NO_SHARD") and when.implies(holds(test)):
            return False
        words = [word for word in name.split() if named(word)]
        if not words or (test.rough and own.issuperset(words)):
            continue
        backend, chosen = named(words[-1]) or "", when.implies(holds(test))
        if name.startswith("no ") and not test.rough:
            if chosen and _fits(backend, wrapper):
                return False
        elif test.rough or backend.endswith("version") or _fits(backend, wrapper) != chosen:
            return False
    return True


def _fits(backend: str, wrapper: Wrapper) -> bool:
    if backend in ("fsdp", "sharded"):
        return wrapper.sharded
    return backend in wrapper.value.lower().replace("-", "")
