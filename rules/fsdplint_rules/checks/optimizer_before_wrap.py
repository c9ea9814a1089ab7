from collections.abc import Iterator

from fsdplint_rules.facts import At, Build, Facts, Framework, How, Optimizer, State, Step, Use, Wrap, Wrapper
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Fix, MoveAfter, Part, Require, SetUpApart
from fsdplint_rules.payloads import stored
from fsdplint_rules.preconditions import can_be_set_up_apart, is_in_plain_view
from fsdplint_rules.repairs.parts import first_of
from fsdplint_rules.timeline import before, built, same, steps_of, where_they_part
from fsdplint_rules.wording import wrap_notes

_SET_UP_OPTIMIZER = {Framework.FABRIC: "setup_optimizers", Framework.ACCELERATE: "prepare"}
_PLUGINS_DEFAULT = "no config for `accelerate launch` turns on FSDP, and with it `use_orig_params`"
_USED_UNSEEN = "code that is out of view steps this optimizer as it is"


def check(facts: Facts) -> Iterator[Hit]:
    for step in facts.of(Step):
        if isinstance(step.value, Optimizer) and step.value.stale:
            yield _hit(facts, step.value, step.at, "it is stepped here")
    for entry in stored(facts, object):
        owner = entry.value.owner if isinstance(entry.value, State) else entry.value
        if isinstance(owner, Optimizer) and owner.stale:
            yield _hit(facts, owner, entry.at, "it is saved here", path=entry.item.path)
    for use in facts.of(Use):
        if use.how is How.ESCAPE and isinstance(use.value, Optimizer) and use.value.stale:
            yield _hit(facts, use.value, use.at, "it is handed on here", assumptions=(_USED_UNSEEN,))
    for optimizer, wrap in _never_seen_again(facts):
        yield _hit(facts, optimizer, wrap.at, "this replaces them", assumptions=(_USED_UNSEEN,))


def _never_seen_again(facts: Facts) -> Iterator[tuple[Optimizer, Wrap]]:
    """A set-up function may end before any step is in view."""
    builds = [(build.value, build.at) for build in facts.of(Build) if isinstance(build.value, Optimizer)]
    for wrap in facts.of(Wrap):
        model = wrap.model
        replaces = model.wrapper is Wrapper.FSDP2 or (model.wrapper is Wrapper.FSDP1 and wrap.use_orig_params is False)
        mine = [(optimizer, at) for optimizer, at in builds if same(optimizer.model, model)]
        if not replaces or model.framework or model.child or any(before(wrap.at, at) for _, at in mine):
            continue
        for optimizer, at in mine:
            unwrapped = optimizer.model is not None and optimizer.model.wrapper is Wrapper.NONE
            held = optimizer.id not in wrap.unreachable
            if unwrapped and held and before(at, wrap.at) and not steps_of(facts, optimizer):
                yield optimizer, wrap


def _hit(
    facts: Facts, optimizer: Optimizer, at: At, use: str, path: str = "", assumptions: tuple[str, ...] = ()
) -> Hit:
    build = built(facts, optimizer, at)
    wraps = [
        wrap
        for wrap in facts.of(Wrap)
        if build and same(wrap.model, optimizer.model) and before(build, wrap.at) and wrap.at.when.meets(at.when)
    ]
    wraps = [wrap for wrap in wraps if wrap.model.wrapper and wrap.model.wrapper.sharded and wrap.at.order <= at.order]
    notes = (
        (optimizer.stale_site, "this replaces the parameters"),
        *((wrap.setting_site, "`use_orig_params` is false") for wrap in wraps if wrap.use_orig_params is False),
        *wrap_notes(optimizer.model),
        (at.site, use),
    )
    by_default = (wrap for wrap in wraps if wrap.use_orig_params is False and wrap.setting_site is None)
    if any(wrap.model.framework is Framework.ACCELERATE for wrap in by_default):
        assumptions = (*assumptions, _PLUGINS_DEFAULT)
    return Hit(
        "stale",
        At(at.site, at.when, at.order, build.chain if build else (), entry=at.entry, assumptions=at.assumptions),
        {"subject": f"`{path}`" if path and optimizer.site is None else "This optimizer"},
        site=optimizer.site,
        notes=notes,
        path=path,
        fix=_build_later(facts, build, wraps[-1]) if build and wraps else None,
        cause=("optimizer", optimizer.site or optimizer.id),
        assumptions=assumptions,
    )


def _build_later(facts: Facts, build: At, wrap: Wrap) -> Fix | None:
    moved, anchor = where_they_part(build, wrap.at)
    if moved is None or anchor is None:
        return None
    model = wrap.model
    flattens = model.wrapper is not Wrapper.FSDP2 and not wrap.use_orig_params
    move = MoveAfter(moved, anchor, flattens)
    inline = is_in_plain_view((moved, build), (anchor, wrap.at))
    # A helper that returns nothing stores what it builds, and that may include the model.
    factory = () if moved == build.site else (Require(Part(moved, ("target", "name"))),)
    message = "Build the optimizer after the wrap"
    method = _SET_UP_OPTIMIZER.get(model.framework) if model.framework else None
    if method is None or (model.framework is Framework.ACCELERATE and model.wrapper is Wrapper.FSDP2):
        return Fix(message, (*factory, move), (inline,))
    ways = first_of(SetUpApart(moved, anchor, method, flattens), move)
    return Fix(message, (*factory, ways), (inline, can_be_set_up_apart(facts, wrap)))
