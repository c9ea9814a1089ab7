"""Modules: which wrapper a reference is under, and what calling or changing one does."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace

from fsdplint.interpreter import attributes, calls, classes, contents, functions, limits
from fsdplint.interpreter.values import (
    DATA,
    NONE,
    PLAIN,
    UNKNOWN,
    Arguments,
    Class,
    Const,
    Dict,
    Func,
    Native,
    Obj,
    Seq,
    Slot,
    Value,
    WorldSize,
    atoms,
    taint_of,
)
from fsdplint.training import backends, facts, freezing, policies, unmodelled
from fsdplint.training.objects import Module, Weights, Wrapped, Wrapping, WrapRule
from fsdplint.training.objects import core_of as core_of
from fsdplint.training.objects import net_of as net_of
from fsdplint.training.trace import Trace
from fsdplint_rules import wrappers
from fsdplint_rules.conditions import ALWAYS, NEVER, Condition, any_of
from fsdplint_rules.facts import Collective, Framework, How, Model, Parameter, Use, Wrapper
from fsdplint_rules.places import Site

MODULE = "torch.nn.Module"

_SAME_TENSOR = ("detach", "cpu", "to", "contiguous", "float", "half", "bfloat16", "cuda")


@dataclass(frozen=True, slots=True)
class View:
    """A reference to a module, on the paths where one wrapper applies."""

    when: Condition
    reference: Value
    core: Obj
    net: Module
    wrapping: Wrapping | None
    model: Model


def create(run: Trace, obj: Obj, names: tuple[str, ...], site: Site | None) -> Module:
    net = obj.role = Module(run.number(), site, classes=names, plain=True, meta=run.on_meta)
    net.complete = obj.cls is not None and not obj.cls.opaque and obj.kind == MODULE
    return net


def promote(run: Trace, value: Value) -> None:
    """Take an unknown value for a module, since it is used as one."""
    for option in atoms(value):
        if isinstance(option, Obj) and option.role is None and option.kind in (None, MODULE):
            option.kind, option.taint, option.made_of = MODULE, 0, UNKNOWN
            net = option.role = Module(run.number(), classes=classes.names(run, option.cls) if option.cls else ())
            if fresh := unmodelled.note_of(option):
                net.plain, net.site = True, option.source
                if fresh.parent is not None:
                    fresh.parent.adopt(net, fresh.name)
            owner = option.owner
            while owner is not None and owner.role is None:
                owner = owner.owner
            if owner is not None and isinstance(owner.role, Module):
                owner.role.adopt(net, option.name)
                owner.role.complete = False


def is_part(value: Obj) -> bool:
    """An attribute of one of the layers that a loop over a module's children gives."""
    return value.cls is None and value.owner is not None and value.owner.name == "[]" and bool(net_of(value.owner))


def views(run: Trace, value: Value) -> list[View]:
    found = []
    for when, reference in run.split(value):
        core = core_of(reference)
        if isinstance(core, Obj) and isinstance(net := core.role, Module):
            for part, wrapping, outside in _wrappings(run, when, reference, net):
                known = wrapping if wrapping is None or backends.is_plausible(run, part, wrapping) else Wrapping(None)
                model = _model(reference, net, known, outside)
                # The keys' prefix came with the wrapper that is now in doubt.
                model = model if known is wrapping else replace(model, prefix=None, unlikely=True)
                found.append(View(part, reference, core, net, known, model))
                if known and known.assumption:
                    run.assumed_on.append((part, known.assumption))
    return found


def _wrappings(
    run: Trace, when: Condition, reference: Value, net: Module
) -> list[tuple[Condition, Wrapping | None, bool]]:
    """Each wrapper that may apply, and whether the reference is outside it."""
    layer = reference
    while isinstance(layer, Wrapped):
        if layer.wrapping is not None:
            inner = [wrap for cond, wrap in net.wraps if wrap.is_fsdp2 and when.implies(cond)]
            return [(when, inner[0] if inner else layer.wrapping, True)]
        layer = layer.inner
    candidates = [(c, w) for owner in net.upwards() for c, w in owner.wraps if _covers(w, owner, net)]
    candidates.sort(key=lambda candidate: candidate[1].wrapper is None)
    # Parts sharded in place make the whole a sharded model. Parts in wrapper objects make it something else.
    candidates += [
        (c, w if w.wrapper is Wrapper.FSDP2 else Wrapping(None, framework=_launcher(w))) for c, w in net.inner
    ]
    candidates.sort(key=lambda candidate: candidate[1].tensor_parallel)
    found: list[tuple[Condition, Wrapping | None, bool]] = []
    for condition, wrapping in _merged(run, when, candidates):
        if when.meets(condition):
            if len(found) == limits.WRAPPINGS:
                rest = {_launcher(other) for _, other in candidates}
                return [*found, (when, Wrapping(None, framework=rest.pop() if len(rest) == 1 else None), False)]
            condition = ALWAYS if when.implies(condition) else run.tests.here(condition, run.pc, 1)
            both = when & condition
            # A reference is taken to be inside a wrapper only on exact grounds.
            rough = (
                condition is not ALWAYS
                and wrapping.wrapper is not Wrapper.FSDP2
                and any(test.rough for test in both.tests)
            )
            if rough and wrapping.wrapper is Wrapper.DDP:
                # Inside DDP or not, the parameters are whole.
                rough, wrapping = False, replace(wrapping, in_place=True)
            vague = rough or (wrapping.ignored is None and net.parent is not None)
            found.append((both, Wrapping(None, framework=_launcher(wrapping)) if vague else wrapping, False))
            when &= ~condition
    return found if when is NEVER else [*found, (when, None, False)]


def _launcher(wrapping: Wrapping) -> Framework | None:
    """The framework that chooses the wrapper at launch."""
    return None if wrapping.wrapper else wrapping.framework


def _merged(run: Trace, when: Condition, wraps: list[tuple[Condition, Wrapping]]) -> list[tuple[Condition, Wrapping]]:
    """FSDP2 is applied layer by layer, and the first application that can hold here stands for the rest."""
    merged: list[tuple[Condition, Wrapping]] = []
    for condition, wrapping in wraps:
        if not when.meets(condition):
            continue
        last = merged[-1][1] if merged else None
        if last and last.is_fsdp2 and wrapping.is_fsdp2 and last.assumption == wrapping.assumption:
            merged[-1] = (merged[-1][0] | run.tests.here(condition, run.pc, 1), last)
        else:
            merged.append((condition, wrapping))
        if when.implies(condition):
            break
    return merged


def _covers(wrapping: Wrapping, owner: Module, net: Module) -> bool:
    return owner is net or not any(part in (wrapping.ignored or ()) for part in net.upwards())


def _model(reference: Value, net: Module, wrapping: Wrapping | None, outside: bool) -> Model:
    root = net.root
    wrapper = wrapping.wrapper if wrapping else Wrapper.NONE if root.plain else None
    prefix, layer = "", reference
    while isinstance(layer, Wrapped) and layer.prefix is not None:
        prefix, layer = prefix + layer.prefix, layer.inner
    known_keys = isinstance(reference, Wrapped) or wrapper is not None
    wrapped_here = wrapping is not None and any(wrapping is own for _, own in (*net.wraps, *net.inner))
    has_shell = wrapping is not None and wrapper not in (None, Wrapper.FSDP2) and not wrapping.in_place
    return Model(
        root.id,
        wrapper,
        bypassed=(has_shell and not outside) or (wrapping is not None and wrapping.given is reference),
        gathered=any(owner.gathered for owner in net.upwards()),
        child=net is not root and not wrapped_here,
        nested=wrapping.nested if wrapping else None,
        prefix=prefix if known_keys else None,
        framework=wrapping.framework if wrapping else None,
        wrap_site=wrapping.site if wrapping else None,
        config_site=wrapping.config_site if wrapping else None,
        has_parameters=net.has_parameters,
        site=net.site,
        tensor_parallel=wrapping is not None and wrapping.tensor_parallel,
        by_default=wrapping is not None and wrapping.by_default,
        copy=root.copy,
        class_name=net.classes[0] if net.classes else "",
        parts=net.parts,
    )


def communicate(run: Trace, view: View, op: str, call: str, arguments: Arguments) -> None:
    model = view.model
    at = run.at(arguments.site, view.when)
    run.emit(Collective(at, op, call, model, model.config_site or model.wrap_site, arguments.dropped))


def forward(run: Trace, reference: Value, arguments: Arguments, method: str = "") -> Value:
    """A call of a module, or of a library method of it that computes."""
    taint = 0
    for value in arguments.all():
        taint |= taint_of(value) & DATA
    for view in views(run, reference):
        model = view.model
        if model.wrapper not in (None, Wrapper.NONE):
            taint |= DATA
        if (model.wrapper or model.framework) and not (model.child and model.wrapper is Wrapper.NONE):
            run.emit(Use(run.at(arguments.site, view.when), model, How.METHOD if method else How.FORWARD, method))
        if view.net.has_parameters and not method and (policy := excluding_policy(run, view)):
            layer = Parameter(view.net.path, model, policy.site, excluded=True)
            run.emit(Use(run.at(arguments.site, view.when), layer, How.FORWARD))
        reaches_unit = not model.child and (
            model.nested or not (model.bypassed or (method and model.wrapper is Wrapper.FSDP1))
        )
        if model.wrapper and model.wrapper.sharded and reaches_unit and not model.gathered:
            communicate(run, view, "forward", method or "the forward pass", arguments)
    core, net = core_of(reference), net_of(reference)
    if net and isinstance(core, Obj) and core.cls and not method:
        own = classes.find(run, core.cls, "forward")
        if isinstance(own, Func) and functions.matters(run, own, 2):
            net.gathered += 1
            calls.call(run, own, arguments.after(core))
            net.gathered -= 1
    return contents.holding(run.unknown(taint), PLAIN)


def excluding_policy(run: Trace, view: View) -> WrapRule | None:
    """The wrap policy, if it singles out this layer not to be a unit."""
    rule = (view.wrapping.rule if view.wrapping else None) or view.net.root.auto_rule
    if rule is None or not view.model.child or view.net.children:
        return None
    return rule if set(rule.excluded) & set(view.net.classes) or policies.declines(run, rule, view.core) else None


def is_inner_name(holder: Wrapped, name: str) -> bool:
    if holder.prefix is None:
        return name in (wrappers.PARALLEL.attribute, wrappers.FABRIC.attribute)
    return name == holder.segment or (name == "module" and holder.wrapping is not None)


def wrapper_attribute(run: Trace, holder: Wrapped, name: str, site: Site) -> Value:
    if is_inner_name(holder, name):
        return core_of(holder) if holder.prefix is None and name == "module" else holder.inner
    core = core_of(holder)
    if name == "world_size" and holder.wrapping and holder.wrapping.wrapper and holder.wrapping.wrapper.flat:
        return Const(1) if run.world_size == 1 else WorldSize()
    if holder.prefix is None and name in ("state_dict", "load_state_dict"):
        return attributes.read(run, core, name, site)
    row = run.library.member(holder.kind, name)
    if row is None and isinstance(core, Obj) and core.kind and not (core.cls and classes.find(run, core.cls, name)):
        row = run.library.member(core.kind, name)
    return attributes.library_member(run, row, holder, site) if row else attributes.read(run, holder.inner, name, site)


def attribute(run: Trace, holder: Obj, net: Module, name: str, site: Site) -> Value | None:
    if name in ("weight", "bias"):
        return holder.attrs.setdefault(name, Obj(run.number(), name, role=Weights(holder, run.number(), name)))
    if name in ("config", "generation_config", "peft_config") and isinstance(
        settings := attributes.unknown(run, holder, name), Obj
    ):
        return contents.holding(settings, PLAIN)
    if name == "hparams" and net.recorded.slots:
        return net.recorded
    if name in wrappers.ATTRIBUTES and not net.plain and not net.wraps and name != wrappers.COMPILED.attribute:
        return holder.attrs.setdefault(name, _maybe_inner(run, name))
    if name in wrappers.ATTRIBUTES and net.plain and net.parent is None and all(w.wrapper for _, w in net.wraps):
        return holder  # this raises, so the program gets here only in runs that have a wrapper
    if name == wrappers.COMPILED.attribute:
        return holder  # the same parameters, if it is there at all
    if name in ("append", "add_module", "register_module"):
        return Native(lambda arguments: _add(run, holder, net, arguments))
    return None


def _maybe_inner(run: Trace, name: str) -> Obj:
    inner = run.unknown(name=name)
    promote(run, inner)
    return inner


def _add(run: Trace, holder: Obj, net: Module, arguments: Arguments) -> Value:
    if arguments.values:
        written(run, net, str(len(net.children)), arguments.values[-1].value, arguments.site)
    net.complete = False
    return holder


def layers(container: Obj) -> list[Value]:
    """What a `Sequential` or a `ModuleList` was built from."""
    names = (f"[{index}]" for index in itertools.count())
    return [container.attrs[name] for name in itertools.takewhile(container.attrs.__contains__, names)]


def any_child(run: Trace, holder: Obj) -> Value:
    """A stand-in for whichever submodule a loop is at."""
    child = attributes.unknown(run, holder, "[]")
    promote(run, child)
    return child


def written(run: Trace, net: Module, name: str, value: Value, site: Site) -> None:
    """An attribute of a module is set: it may be a submodule, or tie two parameters."""
    for when, option in run.split(value):
        if child := net_of(option):
            known = child.parent is not None
            net.adopt(child, name)
            net.has_parameters = net.has_parameters or child.has_parameters or None
            for owner in () if known else net.upwards():
                owner.inner += [*child.wraps, *child.inner]
        elif isinstance(option, Obj) and isinstance(weights := option.role, Weights) and weights.name:
            other = net_of(weights.model)
            if other is not None and other is not net and not weights.copied:
                run.ties.append((when, net, other, site))
        elif not isinstance(option, Const):
            net.complete = False
            if (fresh := unmodelled.note_of(option)) and fresh.parent is None:
                fresh.parent, fresh.name = net, name


def tensor_method(run: Trace, tensor: Obj, weights: Weights, name: str, arguments: Arguments) -> Value:
    if name == "requires_grad_":
        flag = next(iter(arguments.all()), Const(True))
        freezing.set_one(run, weights, flag, arguments.site)
        return tensor
    if weights.named:
        return contents.holding(run.unknown(), PLAIN)
    if name not in ("size", "numel", "dim"):
        for when, thing in facts.of(run, tensor) if weights.name else ():
            if isinstance(thing, Parameter) and thing.excluded:
                run.emit(Use(run.at(arguments.site, when), thing, How.READ, thing.name))
    if name == "clone" and not any(view.model.gathered for view in views(run, weights.model)):
        return Obj(run.number(), tensor.name, role=replace(weights, copied=True))
    gathered = name == "cpu" and any(view.model.gathered for view in views(run, weights.model))
    return (
        tensor
        if name in _SAME_TENSOR and not gathered
        else contents.holding(run.unknown(), PLAIN if name in ("size", "numel", "dim") else weights.contents())
    )


def weights_in(value: Value, depth: int = 4) -> list[Weights]:
    """The parameters in an optimizer's first argument."""
    found = []
    for option in atoms(value):
        if isinstance(option, Obj) and isinstance(option.role, Weights) and not option.role.named:
            found.append(option.role)
        elif isinstance(option, Seq | Dict) and depth:
            slots: list[Slot] = option.slots if isinstance(option, Seq) else list(option.slots.values())
            found += [weights for slot in slots for weights in weights_in(slot.value, depth - 1)]
    return found


def weights_of(run: Trace, value: Value) -> Weights | None:
    """The same, as the parameters of one model, which may differ by flag."""
    cases = _weight_cases(run, value, 4)
    if len(cases) < 2:
        return cases[0][1] if cases else None
    model = run.choose([*((when, weights.model) for when, weights in cases), (run.pc, NONE)])
    return replace(cases[0][1], model=model, order=max(weights.order for _, weights in cases))


def _weight_cases(run: Trace, value: Value, depth: int) -> list[tuple[Condition, Weights]]:
    found = []
    for when, option in run.split(value):
        if isinstance(option, Obj) and isinstance(option.role, Weights) and not option.role.named:
            found.append((when, option.role))
        elif isinstance(option, Seq | Dict) and depth:
            slots = option.slots if isinstance(option, Seq) else option.slots.values()
            inner = next(filter(None, (_weight_cases(run, slot.value, depth - 1) for slot in slots)), [])
            found += [(when & part, weights) for part, weights in inner]
    return found


def segments(run: Trace, value: Value) -> list[tuple[Condition, str]]:
    """What wrappers put into the names that `named_parameters` gives, but not into state dict keys."""
    found = []
    for view in views(run, value):
        layer = view.reference
        while isinstance(layer, Wrapped):
            found += [(view.when, layer.segment)] if layer.segment and layer.prefix == "" else []
            layer = layer.inner
        found += [(view.when & when, segment) for when, segment in view.net.segments]
    return [(when, segment) for when, segment in found if when is not NEVER]


def as_any_of(run: Trace, model: Obj, cases: list[tuple[Condition, Obj]]) -> None:
    net = Module(model.key, plain=all(option.built for _, option in cases))
    model.kind, model.role, model.made_of = MODULE, net, UNKNOWN
    adapted = [(when, each.adapters) for when, option in cases if (each := net_of(option)) and each.adapters]
    if adapted:
        net.adapters = any_of(when & since for when, (since, _) in adapted), adapted[0][1][1]
    lineages = [option.cls.lineage or () if option.cls else () for _, option in cases]
    shared = (base for base in lineages[0] if all(base in lineage for lineage in lineages))
    model.cls = next((base for base in shared if isinstance(base, Class)), None)
    for name in cases[0][1].attrs if model.cls else ():
        if all(name in option.attrs for _, option in cases):
            model.attrs[name] = run.choose([(when, option.attrs[name]) for when, option in cases], ALWAYS)
