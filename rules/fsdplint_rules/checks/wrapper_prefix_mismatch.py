from collections.abc import Iterator

from fsdplint_rules.facts import At, Facts, How, Model, Restore, Save, Sink, Snapshot, State, Use, Wrap
from fsdplint_rules.facts.resumes import Unmatched
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Fix, Intent, Part, Replace
from fsdplint_rules.payloads import origins
from fsdplint_rules.places import Site
from fsdplint_rules.preconditions import has_always_run
from fsdplint_rules.repairs.parts import dcp, first_of
from fsdplint_rules.timeline import before, same, surely_together
from fsdplint_rules.wording import if_by_default

_OF_FIT = "the file is a checkpoint of the Trainer that has just run"


def check(facts: Facts) -> Iterator[Hit]:
    for restore in facts.of(Restore):
        model = restore.target
        # The result of a lenient load lists the keys that did not match, so whoever keeps it can tell.
        unnoticed = restore.strict is True or (restore.strict is False and restore.result_dropped)
        if isinstance(model, Model) and model.prefix is not None and restore.via == "load_state_dict" and unnoticed:
            yield from _compare(facts, restore, model.prefix)
        if isinstance(model, Model) and restore.via == "load_state_dict" and unnoticed:
            yield from _one_level_off(facts, restore, model)
    for use in facts.of(Use):
        if use.how is How.FILTER and use.name:
            yield Hit("filter", use.at, {"segment": use.name})
    for event in facts.of(Unmatched):
        yield Hit("unmatched", event.at, {"saved": event.saved, "wanted": event.wanted})


def _compare(facts: Facts, restore: Restore, wanted: str) -> Iterator[Hit]:
    sources: list[tuple[object, tuple[str, ...]]] = [(restore.state, ())] if restore.state else []
    sources += [(entry.value, found.assumptions) for entry, found in origins(facts, restore)]
    states = [(state, guessed) for state, guessed in sources if isinstance(state, State)]
    agreeing = [state for state, _ in states if state.prefix in (None, wanted)]
    for state, guessed in states:
        site = state.taken.site if state.taken else None
        # A line that gives the prefix only under a flag is still wrong then, but another line may be the source.
        other_source = any(not other.taken or other.taken.site != site for other in agreeing)
        if state.prefix in (None, wanted) or other_source or not isinstance(state.owner, Model):
            continue
        if _vary_together(facts, state, restore, wanted):
            continue
        values = {"saved": _describe(state.prefix), "wanted": _describe(wanted)}
        yield Hit(
            "strict" if restore.strict else "lenient",
            restore.at,
            values,
            notes=((site, f"these keys have {values['saved']}"),),
            fix=_unwrap(facts, state, restore, wanted),
            assumptions=(*guessed, *if_by_default(state.owner, restore.target)),
        )


def _one_level_off(facts: Facts, restore: Restore, model: Model) -> Iterator[Hit]:
    """One side is a module that holds the other side in an attribute."""
    sources: list[tuple[object, Site | None, tuple[str, ...]]] = [(restore.state, None, ())] if restore.state else []
    sources += [(entry.value, entry.save.at.site, found.assumptions) for entry, found in origins(facts, restore)]
    if not sources and restore.keys == ("state_dict",):
        fits = (save for save in facts.of(Save) if save.sink is Sink.LIGHTNING and before(save.at, restore.at))
        sources += [(item.value, save.at.site, (_OF_FIT,)) for save in fits for item in save.items[:1]]
    prefixes = [_prefixes(state, model) for state, _, _ in sources]
    if sources and all(prefixes) and (both := prefixes[0]):
        _, site, assumptions = sources[0]
        values = {"saved": _describe(both[0]), "wanted": _describe(both[1])}
        message = "part-strict" if restore.strict else "part-lenient"
        yield Hit(message, restore.at, values, notes=((site, "the keys are saved here"),), assumptions=assumptions)


def _prefixes(state: object, model: Model) -> tuple[str, str] | None:
    if not isinstance(state, State) or not isinstance(saved := state.owner, Model):
        return None
    if saved.class_name == model.class_name or (state.prefix is None and state.source != "getter"):
        return None
    found = [(f"{name}.", "") for name, kind in saved.parts if kind == model.class_name]
    found += [("", f"{name}.") for name, kind in model.parts if kind == saved.class_name]
    # Modules that name a part alike have keys in common.
    return found[0] if found and dict(saved.parts).keys().isdisjoint(dict(model.parts)) else None


def _vary_together(facts: Facts, state: State, restore: Restore, wanted: str) -> bool:
    """Both lines can have either prefix, and no run is known in which they differ."""
    taken = state.taken
    if taken is None or surely_together(taken.when, restore.at.when):
        return False
    saves_wanted = any(each.at.site == taken.site and each.state.prefix == wanted for each in facts.of(Snapshot))
    targets = (other.target for other in facts.of(Restore) if other.at.site == restore.at.site)
    return saves_wanted and any(isinstance(target, Model) and target.prefix == state.prefix for target in targets)


def _describe(prefix: str | None) -> str:
    return f"the prefix `{prefix}`" if prefix else "no prefix"


def _unwrap(facts: Facts, state: State, restore: Restore, wanted: str) -> Fix | None:
    if state.prefix and not wanted and state.taken and (site := state.taken.site):
        there = [event.state for event in facts.of(Snapshot) if event.at.site == site]
        model, ways = Part(site, ("call:state_dict", "only:", "receiver")), list[Intent | tuple[Intent, ...]]()
        # A framework leaves the model bare when it is launched on one device.
        if all(other.prefix == state.prefix and not getattr(other.owner, "framework", None) for other in there):
            inner = Replace(Part(site), f"{{0}}.{state.prefix}state_dict()", (model,))
            ways.append((*_always_wrapped(facts, state.owner, state.taken), inner))
        if not any(isinstance(o.owner, Model) and (not o.owner.wrapper or o.owner.wrapper.sharded) for o in there):
            ways.append(Replace(Part(site), dcp("get_model_state_dict") + "({0})", (model,)))
        return Fix("Save the unwrapped module; readers elsewhere may expect the prefix", (first_of(*ways),))
    alike = [other for other in facts.of(Restore) if other.at.site == restore.at.site]
    fit = all(
        isinstance(other.target, Model) and other.target.prefix == wanted and not other.target.framework
        for other in alike
    )
    prefixed = any(getattr(entry.value, "prefix", None) for other in alike for entry, _ in origins(facts, other))
    if not state.prefix and restore.at.site and fit and not prefixed:
        model = Part(restore.at.site, ("receiver",))
        edits = (
            *_always_wrapped(facts, restore.target, restore.at),
            Replace(model, f"{{0}}.{wanted.rstrip('.')}", (model,)),
        )
        return Fix("Load into the unwrapped module; files that have the prefix will no longer load", edits)
    return None


def _always_wrapped(facts: Facts, model: object, at: At) -> Iterator[Intent]:
    for wrap in facts.of(Wrap):
        if same(wrap.model, model) and before(wrap.at, at):
            yield from has_always_run(wrap.at, at)
