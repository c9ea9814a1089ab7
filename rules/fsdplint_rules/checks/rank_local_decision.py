from collections.abc import Iterator

from fsdplint_rules.conditions import Test, holds
from fsdplint_rules.facts import Collective, Facts, FileOp
from fsdplint_rules.findings import Hit
from fsdplint_rules.races import CHANGES, synchronized

# Skipping a bad batch or ending a generation early is a matter for training, not for checkpoints.
_TRAINING = ("forward", "clip", "log", "?", "start", "launch")


def check(facts: Facts) -> Iterator[Hit]:
    if facts.job.world_size == 1:
        return
    collectives = [event for event in facts.of(Collective) if event.op not in _TRAINING]
    seen: set[Test] = set()
    for event in collectives:
        for test in sorted(event.at.when.tests - seen, key=lambda test: test.level):
            if test.local is None or event.at.when.by_rank:
                continue
            if event.group and test.local not in ("clock", "signal"):
                continue  # the members of a subgroup may share their batch, or their files
            seen.add(test)
            reason = _why_files_differ(facts, test) if test.local == "file" else ""
            if reason is not None and not _in_both_arms(event, test, collectives):
                values = {"call": f"`{event.call or event.op}`", "reason": reason}
                notes = ((event.at.site, "this waits for all ranks"),)
                if test.local == "signal":
                    yield Hit(
                        "signal", event.at, values, notes=((test.site, "the handler is installed here"),), warning=True
                    )
                else:
                    yield Hit(test.local, event.at, values, test.site, notes, warning=True)


def _in_both_arms(event: Collective, test: Test, collectives: list[Collective]) -> bool:
    alike = [other.at.when for other in collectives if other.op == event.op and test in other.at.when.tests]
    arms = [(when.given(holds(test)), when.given(~holds(test))) for when in alike]
    return any(yes.meets(~no) for yes, no in arms) and any(no.meets(~yes) for yes, no in arms)


def _why_files_differ(facts: Facts, test: Test) -> str | None:
    files = facts.of(FileOp)
    for probe in (op for op in files if op.op == "test" and op.at.site == test.site and op.path.text == test.path):
        if probe.path.per_rank:
            return "Its name holds the rank"
        changes = (
            op for op in files if op.op in CHANGES and op.at.entry == probe.at.entry and op.path.within(probe.path)
        )
        for change in changes:
            if change.at.order < probe.at.order and change.tolerant and probe.at.when.implies(change.at.when):
                continue  # each rank has made this change itself
            first, second = sorted((probe.at, change.at), key=lambda at: at.order)
            if not probe.tolerant and not synchronized(facts, first, second):
                return "A faster rank may already have changed it"
    return None
