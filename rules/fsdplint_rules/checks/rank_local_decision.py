from collections.abc import Iterator
from dataclasses import replace

from fsdplint_rules.conditions import Condition, Test, holds, spelled_out
from fsdplint_rules.facts import Collective, Facts, FileOp
from fsdplint_rules.findings import Hit
from fsdplint_rules.races import CHANGES, is_controller, synchronized

# Skipping a bad batch or ending a generation early is a matter for training, not for checkpoints.
_TRAINING = ("forward", "clip", "log", "?", "start", "launch")


def check(facts: Facts) -> Iterator[Hit]:
    if facts.job.world_size == 1:
        return
    collectives = [_spelled(event) for event in facts.of(Collective) if event.op not in _TRAINING]
    seen: set[Test] = set()
    for event in collectives:
        for test in sorted(event.at.when.tests - seen, key=lambda test: test.level):
            if test.local is None or event.at.when.by_rank:
                continue
            if is_controller(facts, event.at):
                continue
            reason = _why_files_differ(facts, test) if test.local == "file" else ""
            if reason is None:
                seen.add(test)
            elif not _in_both_arms(event, test, collectives):
                seen.add(test)
                values = {"call": f"`{event.call or event.op}`", "reason": reason}
                site, note = test.site, (event.at.site, "this waits for all ranks")
                if test.local == "signal":
                    site, note = event.at.site, (test.site, "the handler is installed here")
                yield Hit(test.local, event.at, values, site, (note,), warning=True)


def _spelled(event: Collective) -> Collective:
    """A long condition is summed up, which must not hide a test that each rank makes alone."""
    hides = any(test.meaning and _has_local_test(test.meaning) for test in event.at.when.tests)
    return replace(event, at=replace(event.at, when=spelled_out(event.at.when))) if hides else event


def _has_local_test(condition: Condition) -> bool:
    pending, seen = [condition], {condition}
    while pending:
        tests = pending.pop().tests
        if any(test.local for test in tests):
            return True
        meanings = {test.meaning for test in tests if test.meaning} - seen
        pending += meanings
        seen |= meanings
    return False


def _in_both_arms(event: Collective, test: Test, collectives: list[Collective]) -> bool:
    """A signal can come in any round, so what follows the loop is no other arm for what is inside it."""
    near = (other for other in collectives if test.local != "signal" or bool(other.at.loops) == bool(event.at.loops))
    alike = [other.at.when for other in near if other.op == event.op and test in other.at.when.tests]
    arms = [(when.given(holds(test)), when.given(~holds(test))) for when in alike]
    return any(yes.meets(~no) for yes, no in arms) and any(no.meets(~yes) for yes, no in arms)


def _why_files_differ(facts: Facts, test: Test) -> str | None:
    files = facts.of(FileOp)
    for probe in (op for op in files if op.op == "test" and op.at.site == test.site and op.path.text == test.path):
        if probe.path.per_rank:
            return "Its name holds the rank"
        near = [op for op in files if op.at.entry == probe.at.entry and op.path.within(probe.path)]
        changes = [op for op in near if op.op in CHANGES]
        # Each rank has made these itself.
        own = [
            op for op in changes if op.at.order < probe.at.order and op.tolerant and probe.at.when.implies(op.at.when)
        ]
        if any(op.op == "mkdir" for op in own) and not any(
            op.op in ("delete", "rename") and op.path.text == probe.path.text for op in changes
        ):
            continue
        # A folder that was only just made is empty, so code that goes by its listing takes it for a missing one.
        listed = any(op.op == "list" and test in op.at.when.tests for op in near)
        for change in changes:
            if change in own or (listed and change.op == "mkdir"):
                continue
            first, second = sorted((probe.at, change.at), key=lambda at: at.order)
            if not probe.tolerant and not synchronized(facts, first, second):
                return "A faster rank may already have changed it"
    return None
