"""Backends by name: that of a process group, and flags such as `use_fsdp`, which only ever silence a finding."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator

from fsdplint.interpreter.values import Const, External, Value
from fsdplint.training.objects import Wrapping
from fsdplint.training.trace import Trace
from fsdplint_rules import heuristics
from fsdplint_rules.conditions import Condition, Test, holds
from fsdplint_rules.facts import Wrap, Wrapper

_FLAG = re.compile(
    r"_?((use|using|enable|is|with|apply)_)?(?P<backend>fsdp_?(1|2|version)?|sharded|deepspeed|zero_?3|ddp)"
    r"(_(enabled|mode|model|eval|active|on|wrapped|plugin|strategy))?",
    re.IGNORECASE,
)


def name_of(backend: Value | None) -> str | None:
    if isinstance(backend, External):
        return backend.name.rpartition(".")[2].lower() if ".Backend." in backend.name else None
    return backend.value.lower() if isinstance(backend, Const) and isinstance(backend.value, str) else None


def is_none_test(run: Trace, test: Test) -> bool:
    return not test.rough and run.tests.names.get(test, "").startswith("no ")


def words_of(run: Trace, test: Test) -> list[str]:
    """The names and constants that a test mentions."""
    return run.tests.names.get(test, "").split()[is_none_test(run, test) :]


@functools.lru_cache(maxsize=65536)
def named(word: str) -> str | None:
    match = _FLAG.fullmatch(word.rpartition(".")[2])
    return match["backend"].lower().replace("_", "") if match else None


def is_plausible(run: Trace, when: Condition, wrapping: Wrapping) -> bool:
    """A flag that the wrap did not depend on most likely stands for the same choice as one that it did."""
    wrapper = wrapping.wrapper
    if wrapper is None:
        return True
    if heuristics.FLAG_NAMES_WRAPPER(wrapping.framework and wrapper is Wrapper.DDP and _asks_to_shard(run, wrapping)):
        return False
    own = {word for test in wrapping.when.tests for word in words_of(run, test)}
    for test in when.tests - wrapping.when.tests:
        words = words_of(run, test)
        no_shard = wrapper.flat and words and words[-1].upper().endswith("NO_SHARD")
        if heuristics.NO_SHARD_BY_NAME(no_shard and when.implies(holds(test))):
            return False
        flags = [word for word in words if named(word)]
        if flags and not (test.rough and own.issuperset(flags)):
            backend = named(flags[-1]) or ""
            if heuristics.FLAG_NAMES_WRAPPER(_contradicts(run, test, when.implies(holds(test)), backend, wrapper)):
                return False
    return True


def _asks_to_shard(run: Trace, wrapping: Wrapping) -> bool:
    """The wrap needs a flag such as `fsdp`, which goes with another of the script's launches."""
    passed = (test for test, passes in settled(wrapping.when, wrapping.when.tests) if passes)
    flags = (named(word) for test in passed if not is_none_test(run, test) for word in words_of(run, test)[-1:])
    return any(flag and not flag.endswith("version") and not _fits(flag, Wrapper.DDP) for flag in flags)


def _contradicts(run: Trace, test: Test, passes: bool, backend: str, wrapper: Wrapper) -> bool:
    if is_none_test(run, test):
        return passes and _fits(backend, wrapper)
    return test.rough or backend.endswith("version") or _fits(backend, wrapper) != passes


def settled(when: Condition, tests: Iterable[Test]) -> Iterator[tuple[Test, bool]]:
    """Those of the tests that go one way wherever a condition holds, and that way. It looks into summed-up tests."""
    for test in sorted(tests, key=lambda test: test.level):
        passes = when.implies(holds(test))
        if not passes and when.meets(holds(test)):
            continue
        if test.meaning is None:
            yield test, passes
        else:
            yield from settled(test.meaning if passes else ~test.meaning, test.meaning.tests)


def needs_unused_wrapper(run: Trace, tests: Iterable[Test]) -> bool:
    """Whether the path needs a flag to be set that is named after a wrapper, where the program has used only others."""
    passed = (test for test, passes in settled(run.pc, tests) if passes and not is_none_test(run, test))
    needed = [backend for test in passed for word in words_of(run, test)[-1:] if (backend := named(word))]
    if not needed or not run.whole:
        return False
    used = {event.model.wrapper for event in run.events if isinstance(event, Wrap) and event.at.entry == run.entry}
    unused = (not any(wrapper is None or _fits(backend, wrapper) for wrapper in used) for backend in needed)
    return bool(used) and any(unused)


def _fits(backend: str, wrapper: Wrapper) -> bool:
    if backend in ("fsdp", "sharded"):
        return wrapper.sharded
    return backend in wrapper.value.lower().replace("-", "")
