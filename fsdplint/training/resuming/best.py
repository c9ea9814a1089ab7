"""The best metric so far, where it decides on a save."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from fsdplint.interpreter.history import Comparison, History, Update, term_of
from fsdplint.interpreter.values import Value
from fsdplint_rules.conditions import Condition, spelled_out
from fsdplint_rules.facts import At, Facts, FileOp, Save
from fsdplint_rules.facts.resumes import Best, Resume

_EXTREMES = ("builtins.max", "builtins.min")


def forgotten(history: History, facts: Facts, resumes: list[Resume]) -> Iterator[Best]:
    copies = (op for op in facts.of(FileOp) if op.op in ("write", "link") and op.source)
    writes = [event.at for event in (*facts.of(Save), *copies)]
    for resume in resumes:
        updates = [each for each in history.updates if resume.loop in each.loops and each.old is not None]
        later = [at for at in writes if resume.loop in at.loops]
        for compared in (each for each in history.comparisons if resume.loop in each.loops):
            for best, metric in ((compared.smaller, compared.larger), (compared.larger, compared.smaller)):
                own = [each for each in updates if each.old is best]
                if own and all(
                    history.is_constant(base) for _, base, _ in history.cases(term_of(best), resume.at.when)
                ):
                    found = _guarded(history, compared, metric, own, later, resume.at.when)
                    yield from (replace(each, started=history.assigned.get(best)) for each in found)


def _guarded(
    history: History, compared: Comparison, metric: Value, updates: list[Update], writes: list[At], runs: Condition
) -> Iterator[Best]:
    for better in (compared.holds, ~compared.holds):
        is_open = compared.when.meets(better) and compared.when.meets(~better)
        if is_open and any(_takes(history, each, metric, better) for each in updates):
            write = next((at for at in writes if at.order > compared.order and _needs(at.when & runs, better)), None)
            if write is not None:
                at = At(compared.site, compared.when & better & runs, compared.order, loops=compared.loops)
                yield Best(at, write.site)


def _takes(history: History, update: Update, metric: Value, better: Condition) -> bool:
    """The best value becomes the metric, if that is better."""
    new = term_of(update.new)
    from_metric = update.new is metric or history.sources(new) >= history.sources(term_of(metric)) > set()
    return from_metric and (history.how(new) in _EXTREMES or _needs(update.when, better))


def _needs(when: Condition, test: Condition) -> bool:
    return when.possible and (when.implies(test) or spelled_out(when).implies(spelled_out(test)))
