"""Walks one file, and has the rules judge its facts."""

from __future__ import annotations

from fsdplint.analysis import entries
from fsdplint.analysis.outcome import Outcome
from fsdplint.analysis.program import Program
from fsdplint.analysis.run import Run
from fsdplint.analysis.sightings import sightings
from fsdplint_rules import conditions
from fsdplint_rules.facts import Facts, FileOp, Job, TrainerBuilt
from fsdplint_rules.judge import judge


def facts_of(program: Program, file: str) -> Facts:
    conditions.forget()
    program.index.take_asked()
    run = Run(program, file)
    entries.walk(run)
    launches = program.evidence.launches(file)
    sizes = {launch.world_size for launch in launches}
    has_trainer = any(isinstance(event, TrainerBuilt) for event in run.events)
    has_module = bool(program.index.ask("anywhere", "LightningModule")) if has_trainer else None
    job = Job(program.evidence.versions_for(file), sizes.pop() if len(sizes) == 1 else None, has_module)
    return Facts(run.events, job)


def analyse(program: Program, file: str) -> Outcome:
    try:
        facts = facts_of(program, file)
        verdict = judge(facts)
    except conditions.TooComplex:
        problem = (file, "its conditions are too tangled to follow")
        return Outcome(problems=(problem,), asked=program.index.take_asked())
    operations = [(event.at.site, event.at) for event in facts.of(FileOp) if event.at.site]
    in_context = {site for site, at in operations if at.whole}
    return Outcome(
        verdict.findings,
        verdict.fixed_in_version,
        tuple(dict.fromkeys(sightings(facts.events))),
        reached=tuple(dict.fromkeys(site for site, at in operations if site.file != file and at.when.by_rank)),
        asked=program.index.take_asked(),
        provisional=tuple(dict.fromkeys(site for site, _ in operations if site not in in_context)),
    )
