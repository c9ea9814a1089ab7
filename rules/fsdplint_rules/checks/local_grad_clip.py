from collections.abc import Iterator

from fsdplint_rules.facts import Facts, How, Model, TrainerRun, Use, Wrapper
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Fix, Part, Replace
from fsdplint_rules.wording import wrap_notes


def check(facts: Facts) -> Iterator[Hit]:
    clips = [use for use in facts.of(Use) if use.how is How.CLIP]
    for clip in clips:
        if isinstance(model := clip.value, Model) and _has_flat_gradients(model):
            alike = all(_is_flat_root(other) for other in clips if other.at.site == clip.at.site)
            fix = _use_method(clip) if alike else None
            yield Hit("stock", clip.at, {"wrapper": model.wrapper}, notes=wrap_notes(model), fix=fix)
    for run in facts.of(TrainerRun):
        trainer = run.trainer
        refuses = trainer.wrapper is Wrapper.FSDP1 and trainer.clips_by_norm
        if refuses and run.stage == "fit" and run.clips_itself is False:
            yield Hit("trainer", run.at, site=trainer.at.site, notes=((run.at.site, "training starts here"),))


def _has_flat_gradients(model: Model) -> bool:
    return model.wrapper is not None and model.wrapper.flat and not model.gathered


def _is_flat_root(clip: Use) -> bool:
    """The method is a collective, and only the root wrapper has it."""
    model = clip.value
    if not isinstance(model, Model) or model.bypassed or model.child:
        return False
    return _has_flat_gradients(model) and not clip.at.when.by_rank


def _use_method(clip: Use) -> Fix | None:
    site = clip.at.site
    if site is None:
        return None
    call = Part(site, ("only:parameters,max_norm,norm_type",))
    model = Part(site, ("0:parameters", "call:parameters", "only:", "receiver"))
    method = Replace(call, "{0}.clip_grad_norm_({1})", (model, Part(site, ("rest",))))
    return Fix("Clip with the wrapper's own method", True, (method,))
