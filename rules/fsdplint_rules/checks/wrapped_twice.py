from collections.abc import Iterator

from fsdplint_rules.facts import Facts, TrainerRun, Wrapper
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import BuildOnce, Fix, Precondition
from fsdplint_rules.places import Site
from fsdplint_rules.preconditions import is_not_fitted_again
from fsdplint_rules.timeline import before


def check(facts: Facts) -> Iterator[Hit]:
    for run in facts.of(TrainerRun):
        if run.fitted is None:
            continue
        values, fitted = {"stage": run.stage}, (run.fitted, "this instance is trained here")
        if run.rebuilt is not None:
            # A checkpoint refills rebuilt layers, but `fully_shard` still refuses a second application.
            if run.resumes is False or (run.wraps_itself and run.trainer.wrapper is Wrapper.FSDP2):
                notes = (fitted, (run.at.site, "this calls `configure_model` again"))
                yield Hit("rebuilt", run.at, values, run.rebuilt, notes, fix=_build_once(facts, run.rebuilt))
        elif _has_one_unit(run) and all(
            _has_one_unit(fit) for fit in facts.of(TrainerRun) if fit.at.site == run.fitted
        ):
            yield Hit("rewrapped", run.at, values, notes=(fitted, (run.trainer.at.site, "this has no wrap policy")))


def _build_once(facts: Facts, site: Site) -> Fix | None:
    again = [run for run in facts.of(TrainerRun) if run.fitted and run.rebuilt == site]
    fits = [run for run in facts.of(TrainerRun) if run.stage == "fit" and run.trainer.wrapper is Wrapper.FSDP1]
    if any(before(earlier.at, fit.at) for fit in fits for earlier in facts.of(TrainerRun)):
        return None  # FSDP1 cannot train the units of an earlier root under a new one
    flat = any(run.trainer.wrapper is Wrapper.FSDP1 for run in again)
    whole = Precondition(not flat, "FSDP1's new root then finds slices of any parameters that the old root held")
    return Fix("Return early once the layers exist", (BuildOnce(site),), (is_not_fitted_again(again), whole))


def _has_one_unit(run: TrainerRun) -> bool:
    """Lightning tells that a model is wrapped already by finding a unit inside it."""
    return run.trainer.wrapper is Wrapper.FSDP1 and run.trainer.custom_policy is False and run.wraps_itself is False
