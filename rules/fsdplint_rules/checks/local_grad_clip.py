from collections.abc import Iterator

from fsdplint_rules.facts import Facts, How, Model, TrainerRun, Use, Wrap, Wrapper
from fsdplint_rules.facts.models import Stage
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Fix, Intent, Part, Replace
from fsdplint_rules.preconditions import ONLY_MENDS, has_always_run
from fsdplint_rules.repairs.parts import first_of
from fsdplint_rules.timeline import before, same
from fsdplint_rules.wording import wrap_notes

_METHOD = "{0}.clip_grad_norm_({1})"
_HAS_METHOD = 'hasattr({0}, "clip_grad_norm_")'


def check(facts: Facts) -> Iterator[Hit]:
    clips = [use for use in facts.of(Use) if use.how is How.CLIP]
    for clip in clips:
        if isinstance(model := clip.value, Model) and _has_flat_gradients(model):
            fix = _use_method(facts, clip, [other for other in clips if other.at.site == clip.at.site])
            yield Hit("stock", clip.at, {"wrapper": model.wrapper}, notes=wrap_notes(model), fix=fix)
        elif stage := next((s for s in facts.of(Stage) if same(s.model, model) and before(s.at, clip.at)), None):
            notes = ((stage.at.site, "it becomes a stage here"),)
            yield Hit("stage", clip.at, notes=notes, assumptions=("one norm for the whole model is meant",))
    for run in facts.of(TrainerRun):
        trainer = run.trainer
        refuses = trainer.wrapper is Wrapper.FSDP1 and trainer.clips_by_norm
        if refuses and run.stage == "fit" and run.clips_itself is False:
            places = ((trainer.clip_site, "clipping is set here"), (run.at.site, "training starts here"))
            yield Hit("trainer", run.at, site=trainer.at.site, notes=places)


def _has_flat_gradients(model: Model) -> bool:
    return model.wrapper is not None and model.wrapper.flat and not model.gathered


def _can_take_method(facts: Facts, clip: Use) -> bool:
    """The method is a collective, and only the root wrapper has it."""
    model = clip.value
    if not isinstance(model, Model) or clip.at.when.by_rank or _is_inner_unit(facts, model, clip):
        return False
    return not (model.wrapper and model.wrapper.flat and (model.bypassed or model.child or model.gathered))


def _is_inner_unit(facts: Facts, model: Model, clip: Use) -> bool:
    """It was wrapped on its own, and then became part of a module that was wrapped too."""
    flat = [wrap for wrap in facts.of(Wrap) if _has_flat_gradients(wrap.model) and before(wrap.at, clip.at)]
    own = [wrap.at for wrap in flat if (wrap.model.wrap_site, wrap.model.site) == (model.wrap_site, model.site)]
    others = (wrap.at for wrap in flat if same(wrap.model, model) and wrap.model.site != model.site)
    return any(before(inner, outer) for outer in others for inner in own)


def _use_method(facts: Facts, clip: Use, alike: list[Use]) -> Fix | None:
    site = clip.at.site
    if site is None or not all(_can_take_method(facts, other) for other in alike):
        return None
    call = Part(site, ("only:parameters,max_norm,norm_type",))
    model = Part(site, ("0:parameters", "call:parameters", "only:", "receiver"))
    parts = (model, Part(site, ("rest:parameters",)), Part(site))
    ways: list[Intent | tuple[Intent, ...]] = [
        Replace(call, f"if {_HAS_METHOD}:\n    {_METHOD}\nelse:\n    {{2}}", (*parts, Part(site, ("alone",))), clip.at),
        Replace(call, f"{_METHOD} if {_HAS_METHOD} else {{2}}", parts, clip.at),
    ]
    if all(isinstance(other.value, Model) and _has_flat_gradients(other.value) for other in alike):
        wraps = [(wrap.at, other.at) for wrap in facts.of(Wrap) for other in alike if same(wrap.model, other.value)]
        always = (need for wrap, at in wraps if before(wrap, at) for need in has_always_run(wrap, at))
        ways.insert(0, (*dict.fromkeys(always), Replace(call, _METHOD, parts, clip.at)))
    return Fix("Clip with the wrapper's own method", (first_of(*ways),), (ONLY_MENDS,))
