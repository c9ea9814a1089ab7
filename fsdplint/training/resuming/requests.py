"""Options that ask for a resume, and handlers that call one off."""

from __future__ import annotations

from collections.abc import Iterator

from fsdplint.interpreter.history import term_of
from fsdplint.interpreter.values import Value
from fsdplint.training.trace import Trace
from fsdplint_rules.facts import Facts, KeyRead, Load, Optimizer, Restore, Sink, Step, TrainerRun
from fsdplint_rules.facts.models import Backward
from fsdplint_rules.facts.resumes import Resume, Swallowed, Unengaged
from fsdplint_rules.places import Site
from fsdplint_rules.resuming import asks_for_resume

_OF_FRAMEWORKS = (Sink.ACCELERATE, Sink.TRANSFORMERS, Sink.DEEPSPEED, Sink.LIGHTNING)


def declared(run: Trace, name: str, site: Site) -> None:
    if asks_for_resume(name):
        run.notes.options[name] = run.at(site)


def option_in(run: Trace, path: Value) -> str | None:
    names = map(run.history.name_of, sorted(run.history.spelling(term_of(path))))
    return next(filter(asks_for_resume, names), None)


def unread(run: Trace, facts: Facts, resumes: list[Resume]) -> Iterator[Unengaged]:
    """Code can read an option by a string, so this holds only for a program in which nothing resumes at all."""
    trains = any(each.at.whole for each in (*facts.of(Step), *facts.of(TrainerRun)))
    trains |= any(each.at.whole for each in run.notes.starts)
    restores = any(isinstance(each.target, Optimizer | None) for each in facts.of(Restore))
    restores |= any(load.sink in _OF_FRAMEWORKS or load.items for load in facts.of(Load))
    if trains and not (resumes or restores or run.limits.summarised or any(s.may_resume for s in run.notes.starts)):
        for name, at in run.notes.options.items():
            in_view = any(run.index.ask("word", name, file) for file in run.modules)
            if at.whole and not in_view and name not in map(run.history.name_of, run.history.recipes):
                yield Unengaged(at, name)


def recovered(run: Trace, start: int, end: int, site: Site, any_error: bool, leaves: bool) -> None:
    events = run.since(start) if run.has_loaded else []
    if not any(isinstance(event, Step | Backward) for event in events):
        retries = any(isinstance(event, Load | Restore | KeyRead) and event.at.order > end for event in events)
        for load in (event for event in events if isinstance(event, Load) and event.at.order < end):
            run.emit(Swallowed(run.at(site, load.at.when), load.id, any_error, not retries and not run.loops, leaves))
