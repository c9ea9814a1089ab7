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
from fsdplint.engine.programs import exchange
from fsdplint.engine.shared_code import visits
from fsdplint.engine.sites import best_known, sightings
from fsdplint.training.resuming.conclusions import about_resuming
from fsdplint.training.summaries import Summarising
from fsdplint.training.trace import Trace
from fsdplint_rules import catalogue, conditions
from fsdplint_rules.facts import Facts, FileOp, Job, Load, TrainerBuilt
from fsdplint_rules.findings import Finding
from fsdplint_rules.judge import judge
from fsdplint_rules.places import Site

_LOAD_SWITCHES = ("add_safe_globals", "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD")
_REQUEUES = "DelayedSubmission"  # with which submitit starts a pre-empted job again
_UNPICKLERS = ("weights_only", "safe_globals", "pickle", "dill", "cloudpickle", "joblib")


@functools.cache
def load_effects() -> None:
    for package in (training, frameworks):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)


def walked(program: Program, file: str) -> tuple[Trace, dict[int, Site]]:
    conditions.forget()
    load_effects()
    run = Summarising(program.index, file, program.evidence).run
    return run, entries.walk(run)


def facts_of(program: Program, run: Trace) -> Facts:
    file = run.file
    has_trainer = any(isinstance(event, TrainerBuilt) for event in run.events)
    has_module = bool(program.index.ask("anywhere", "LightningModule")) if has_trainer else None
    own = [launch for launch in program.evidence.launches(file) if launch.via == "command"]
    plainly = bool(own) and not any(launch.distributed for launch in own)
    job = Job(program.evidence.versions_for(file), run.world_size, has_module, plainly)
    if any(isinstance(event, Load) for event in run.events):
        allows, forces = (bool(program.index.ask("anywhere", word)) for word in _LOAD_SWITCHES)
        unpickles = allows or forces or any(program.index.ask("anywhere", word) for word in _UNPICKLERS)
        job = replace(job, allows_globals=allows, loads_anything=forces, unpickles=unpickles)
        job = replace(job, requeues=bool(program.index.ask("anywhere", _REQUEUES)))
    return Facts((*run.events, *about_resuming(run)), job)


def analyse(program: Program, file: str) -> Outcome:
    program.index.take_asked()
    try:
        return _judged(program, *walked(program, file))
    except conditions.TooComplex:
        left_out = _incomplete({Site(file): "the conditions of its top level are too tangled to follow"})
        return Outcome(left_out, asked=program.index.take_asked())


def _judged(program: Program, run: Trace, uncalled: dict[int, Site]) -> Outcome:
    facts, file = facts_of(program, run), run.file
    verdict = judge(facts)
    for finding in verdict.findings:  # the summary was enough to show a fault at that call
        run.left_out.pop(finding.site or Site(file), None)
    if verdict.unfinished:
        run.left_out[Site(file)] = f"its conditions are too tangled for {' and '.join(verdict.unfinished)}"
    operations = [(event.at.site, event.at) for event in facts.of(FileOp) if event.at.site]
    in_context = {site for site, at in operations if at.whole or site.file != file}
    return Outcome(
        (*verdict.findings, *_incomplete(run.left_out)),
        verdict.fixed_in_version,
        best_known(sightings(facts, run.delegates)),
        reached=tuple(dict.fromkeys(site for site, at in operations if site.file != file and at.when.by_rank)),
        asked=program.index.take_asked(),
        entered=tuple(sorted(run.entered, key=lambda site: (site.file, site.node))),
        uncalled=tuple(uncalled.items()),
        exchange=exchange(facts),
        file=file,
        visits=visits(facts, file),
        provisional=tuple(dict.fromkeys(site for site, _ in operations if site not in in_context)),
    )


def _incomplete(left_out: dict[Site, str]) -> tuple[Finding, ...]:
    rule = catalogue.load("analysis_incomplete")
    text = rule.messages["left-out"].text
    return tuple(Finding(rule.code, rule.name, "warning", text.format(reason=why), at) for at, why in left_out.items())
