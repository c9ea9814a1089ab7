"""Which FSDP unit each layer lands in, and what follows for tied, frozen and ignored parameters."""

from __future__ import annotations

from fsdplint.training import freezing
from fsdplint.training.objects import Module, Wrapping, WrapRule
from fsdplint.training.trace import Trace
from fsdplint_rules.conditions import Condition
from fsdplint_rules.facts import Model, Tie, Wrapper
from fsdplint_rules.places import Site

_CONTAINERS = {"ModuleList", "ModuleDict"}


def selects(rule: WrapRule | None, net: Module) -> bool | None:
    """Whether a policy makes this layer a unit."""
    if rule is None or (set(rule.excluded) | _CONTAINERS) & set(net.classes[:1]):
        return False
    if rule.kind == "classes" and rule.classes is not None and net.classes:
        return bool(set(rule.classes) & set(net.classes))
    if rule.kind == "size" and rule.minimum is not None and net.size is not None:
        return net.size >= rule.minimum
    return None


def is_known(net: Module) -> bool:
    """Every layer in it is in view."""
    return all(part.complete for part in net.downwards())


def _has_units(net: Module) -> bool:
    return any(not wrapping.tensor_parallel for _, wrapping in net.inner)


def makes_units(rule: WrapRule | None, net: Module) -> bool | None:
    if rule is None:
        return _has_units(net)
    answers = {selects(rule, part) for part in net.downwards() if part is not net}
    if True in answers or _has_units(net):
        return True
    # A policy is written to match something, so one that is not understood is taken to.
    return not (rule.kind == "classes" and answers <= {False} and is_known(net))


def root_owns_nothing(rule: WrapRule | None, net: Module) -> bool:
    """Every parameter sits in a nested unit."""
    if not net.complete or (net.has_parameters and not net.children):
        return False
    parts = (part for part in net.children if part.has_parameters is not False)
    return all(selects(rule, part) or part.wraps or root_owns_nothing(rule, part) for part in parts)


def _unit(net: Module, top: Module, wrapping: Wrapping, when: Condition) -> object | None:
    """What stands for the unit of a layer under `top`; None if that is not known."""
    for owner in net.upwards():
        applied = (wrap for condition, wrap in owner.wraps if when.meets(condition) and not wrap.tensor_parallel)
        own = [wrap for wrap in applied if wrap.wrapper and wrap.wrapper.sharded]
        if own or owner is top:
            return own[-1] if own else wrapping
        selected = selects(wrapping.rule, owner)
        if selected is not False:
            return owner if selected else None
    return "outside"


def report_ties(run: Trace, tops: list[Module], wrapping: Wrapping, model: Model) -> None:
    for when, one, other, site in run.ties:
        holders = [next((top for top in tops if top in net.upwards()), None) for net in (one, other)]
        if not any(holders) or not run.pc.meets(when) or one.root is not other.root:
            continue
        first, second = (
            _unit(net, top or tops[0], wrapping, run.pc & when) for net, top in zip((one, other), holders, strict=True)
        )
        split: bool | None = first is not second
        if first is None or second is None:
            # A leaf that is a unit of its own holds the other name in no case.
            split = True if one in (first, second) or other in (first, second) else None
        wrapped = (run.pc, *(unit.when for unit in (first, second) if isinstance(unit, Wrapping)))
        if wrapping.wrapper is Wrapper.FSDP2 and any(not w.implies(when) and w.tests - when.tests for w in wrapped):
            split = None  # the wrap may test for the tie under another name
        names = (f"{other.path}.weight", f"{one.path}.weight")
        rule_site = wrapping.rule.site if wrapping.rule else None
        run.emit(Tie(run.at(wrapping.site, run.pc & when), model, names, split, site, rule_site))


def mixed_unit(net: Module, wrapping: Wrapping) -> tuple[Condition, Site | None] | None:
    """When and where part of a unit was frozen while the rest of it trains."""
    rule = wrapping.rule
    if wrapping.ignored != () or net.inner:
        return None
    if net.part_frozen and (rule is None or (net.adapters and _keeps_adapters_in(rule))):
        return net.adapters if rule else net.part_frozen
    parts = [part for part in net.downwards() if part is not net and part.has_parameters is not False]
    homes = {part: _home(rule, part, net) for part in parts}
    leaves = [part for part in parts if part.has_parameters and not part.children]
    for part in parts if net.frozen is None else ():
        frozen = part.frozen or part.part_frozen
        if frozen and homes[part] is not None:
            beside = any(homes[leaf] is homes[part] and not is_frozen(leaf) for leaf in leaves)
            if beside or (homes[part] is net and not (rule or net.complete)):
                return frozen
    return None


def _keeps_adapters_in(rule: WrapRule) -> bool:
    """The policy makes units of blocks, and none of the adapters inside them."""
    return rule.kind == "classes" and not any(
        name == "Linear" or freezing.names_adapter(name) for name in rule.classes or ()
    )


def _home(rule: WrapRule | None, part: Module, top: Module) -> Module | None:
    """The root of a layer's unit, if that is known."""
    for owner in part.upwards():
        selected = owner is top or selects(rule, owner)
        if selected is not False:
            return owner if selected else None
    return None


def is_frozen(net: Module) -> bool:
    return any(owner.frozen for owner in net.upwards())


def trains(net: Module) -> bool | None:
    if is_frozen(net) or net.has_parameters is False:
        return False
    touched = any(part.frozen or part.part_frozen for part in net.root.downwards())
    return True if net.has_parameters and net.root.plain and not touched else None
