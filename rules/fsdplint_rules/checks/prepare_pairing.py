from collections.abc import Iterator

from fsdplint_rules.facts import Facts, Optimizer, Prepare, Save, Sink, Wrapper
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Fix, SetUpTogether
from fsdplint_rules.preconditions import ONLY_MENDS
from fsdplint_rules.timeline import before, same


def check(facts: Facts) -> Iterator[Hit]:
    for prepare in facts.of(Prepare):
        if prepare.wrapper is Wrapper.FSDP2:
            yield from _refused_by_fsdp2(facts, prepare)
    for save in facts.of(Save):
        if save.sink is Sink.ACCELERATE and save.wrapper in (Wrapper.FSDP1, Wrapper.FSDP2):
            yield from _paired_wrongly(facts, save)


def _refused_by_fsdp2(facts: Facts, prepare: Prepare) -> Iterator[Hit]:
    if prepare.method == "prepare_model":
        yield Hit("prepare-model", prepare.at)
    elif len(prepare.models) > 1:
        yield Hit("two-models", prepare.at)
    elif prepare.method != "prepare" or not prepare.complete:
        return
    elif prepare.optimizers and not prepare.models:
        optimizer = prepare.optimizers[0]
        alone = _model_call(facts, optimizer, prepare)
        site = alone.at.site if alone else None
        # FSDP1 wants the two calls as they are, and under DDP the parameters' names would change.
        always = all(other.wrapper is Wrapper.FSDP2 for other in facts.of(Prepare) if other.at.site == prepare.at.site)
        join = (SetUpTogether(site, prepare.at.site),) if site and prepare.at.site and always else ()
        yield Hit(
            "optimizer-alone",
            prepare.at,
            notes=((site, "its model is prepared here"),),
            fix=Fix("Prepare the model and its optimizer in one call", join, (ONLY_MENDS,)) if join else None,
            cause=("optimizer", optimizer.site or optimizer.id),
        )
    elif prepare.models and not prepare.optimizers:
        yield Hit("model-alone", prepare.at)


def _model_call(facts: Facts, optimizer: Optimizer, later: Prepare) -> Prepare | None:
    calls = (other for other in facts.of(Prepare) if before(other.at, later.at))
    return next((other for other in calls if any(same(model, optimizer.model) for model in other.models)), None)


def _paired_wrongly(facts: Facts, save: Save) -> Iterator[Hit]:
    """`save_state` gives optimizer i the model i, in order of preparation. This follows one run through the flags."""
    run, calls = save.at.when, []
    for prepare in facts.of(Prepare):
        if prepare.handle == save.handle and before(prepare.at, save.at) and run.meets(prepare.at.when):
            run &= prepare.at.when
            calls.append(prepare)
    if not all(call.complete for call in calls):
        return
    models = [model for call in calls for model in call.models]
    optimizers = {optimizer.id: (optimizer, call) for call in calls for optimizer in call.optimizers}
    for index, (optimizer, call) in enumerate(optimizers.values()):
        if models and (index >= len(models) or (optimizer.model and not same(optimizer.model, models[index]))):
            notes = ((call.at.site, "the optimizer is prepared here"), (calls[0].at.site, "the first to be prepared"))
            yield Hit("order", save.at, {"number": index + 1}, notes=notes)
            return
