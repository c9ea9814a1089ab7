from collections.abc import Iterator

from fsdplint_rules.facts import Facts, How, Optimizer, Restore, Sink, Stateful, Use
from fsdplint_rules.facts.resumes import Draw, Reposition, Skip
from fsdplint_rules.findings import Hit
from fsdplint_rules.resuming import Resumed, resumes

_RESTORE_GENERATORS = (Sink.ACCELERATE, Sink.GUARD)


def check(facts: Facts) -> Iterator[Hit]:
    for run in resumes(facts):
        lost = [what for what, is_lost in (("generators", _loses_generators), ("data", _loses_data)) if is_lost(run)]
        if lost:
            yield Hit("-".join(lost), run.at, notes=run.notes(), warning=True, assumptions=run.assumptions)


def _loses_generators(run: Resumed) -> bool:
    """A program that seeds them anew in each round needs no saved state."""
    sets = (use for use in run.facts.of(Use) if use.how is How.SEED and run.does(use.at))
    is_set = any(use.name == "state" or run.in_loop(use.at) for use in sets)
    return run.load.sink not in _RESTORE_GENERATORS and not is_set


def _loses_data(run: Resumed) -> bool:
    """It saves while it goes through a loader, and nothing brings the loader back to that place."""
    loops = {step.at.loops[-1] for step in run.steps if isinstance(step.value, Optimizer) and step.at.loops}
    within = any(loops.intersection(save.at.loops) for save in run.saves)
    held: list[object] = [each.target for each in run.facts.of(Restore) if run.does(each.at)]
    held += [each.target for each in run.facts.of(Reposition) if run.does(each.at)]
    held += [each.value for each in run.load.items]
    restored = any(isinstance(each, Stateful) and each.kind != "gradient scaler" for each in held)
    return within and bool(run.facts.of(Draw)) and not restored and not run.facts.of(Skip)
