"""Walks one file, and has the rules judge its facts."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from dataclasses import replace

from fsdplint import frameworks, training
from fsdplint.engine import entries
from fsdplint.engine.outcome import Outcome
from fsdplint.engine.program import Program
from fsdplint.engine.shared_code import visits
from fsdplint.engine.sites import sightings
from fsdplint.training.hooks import Training
from fsdplint_rules import conditions
from fsdplint_rules.facts import Facts, FileOp, Job, Load, TrainerBuilt
from fsdplint_rules.judge import judge

_LOAD_SWITCHES = ("add_safe_globals", "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD")
_UNPICKLERS = ("weights_only", "safe_globals", "pickle", "dill", "cloudpickle", "joblib")


@functools.cache
def load_effects() -> None:
    for package in (training, frameworks):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)


def facts_of(program: Program, file: str) -> Facts:
    conditions.forget()
    load_effects()
    run = Training(program.index, file, program.evidence).run
    entries.walk(run)
    has_trainer = any(isinstance(event, TrainerBuilt) for event in run.events)
    has_module = bool(program.index.ask("anywhere", "LightningModule")) if has_trainer else None
    job = Job(program.evidence.versions_for(file), run.world_size, has_module)
    if any(isinstance(event, Load) for event in run.events):
        allows, forces = (bool(program.index.ask("anywhere", word)) for word in _LOAD_SWITCHES)
        unpickles = allows or forces or any(program.index.ask("anywhere", word) for word in _UNPICKLERS)
        job = replace(job, allows_globals=allows, loads_anything=forces, unpickles=unpickles)
    return Facts(run.events, job)


def analyse(program: Program, file: str) -> Outcome:
    program.index.take_asked()
    try:
        return _judged(program, file, facts_of(program, file))
    except conditions.TooComplex:
        return Outcome(problems=((file, "its conditions are too tangled to follow"),), asked=program.index.take_asked())


def _judged(program: Program, file: str, facts: Facts) -> Outcome:
    verdict = judge(facts)
    operations = [(event.at.site, event.at) for event in facts.of(FileOp) if event.at.site]
    in_context = {site for site, at in operations if at.whole or site.file != file}
    return Outcome(
        verdict.findings,
        verdict.fixed_in_version,
        tuple(dict.fromkeys(sightings(facts.events))),
        reached=tuple(dict.fromkeys(site for site, at in operations if site.file != file and at.when.by_rank)),
        asked=program.index.take_asked(),
        visits=visits(facts, file),
        provisional=tuple(dict.fromkeys(site for site, _ in operations if site not in in_context)),
    )
