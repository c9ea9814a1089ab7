"""Adds the facts about resuming to those of a finished walk."""

from __future__ import annotations

from fsdplint.training.resuming import batches, best, counters, lookups, requests
from fsdplint.training.trace import Trace
from fsdplint_rules.facts import Event, Facts


def about_resuming(run: Trace) -> list[Event]:
    facts = Facts(run.events)
    found = counters.of_training(run, facts)
    resumes = [each for each in counters.resumes(run, facts, found) if run.survives(each.at.when)]
    resumes += counters.asked_for(facts, list(resumes))
    return [
        *resumes,
        *counters.recounts(run, facts, found, resumes),
        *counters.ignored_steps(run, facts, found, resumes),
        *counters.progress(run, facts, found),
        *best.forgotten(run.history, facts, resumes),
        *batches.skips(run, facts, resumes),
        *lookups.lookups(run, facts),
        *requests.unread(run, facts, resumes),
    ]
