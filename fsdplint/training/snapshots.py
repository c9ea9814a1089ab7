"""Effects that take state out of live objects, or put it back."""

from __future__ import annotations

from dataclasses import replace

from fsdplint.interpreter import containers, contents, escapes, predicates
from fsdplint.interpreter.values import FALSE, NONE, Const, Dict, Mark, Obj, Seq, Slot, Value, atoms, pack
from fsdplint.training import escaping, facts, modules, optimizers, plans, provenance, ranks, state_dicts, units
from fsdplint.training.invocation import Invocation, effect
from fsdplint.training.modules import View
from fsdplint.training.objects import Optim, Plan, StateDict, StateType
from fsdplint.training.trace import Trace
from fsdplint_rules.conditions import NEVER, Condition
from fsdplint_rules.facts import (
    Collective,
    How,
    KeyRead,
    Layout,
    Model,
    Optimizer,
    Restore,
    Scheduler,
    State,
    Stateful,
    Use,
    Wrapper,
)
from fsdplint_rules.facts.checkpoints import Transfer

_SHARDED = "the model is sharded"
Owner = Model | Optimizer | Scheduler | Stateful | None


def _owners(run: Trace, value: Value) -> list[tuple[Condition, Owner]]:
    optimizers.confirm(run, value)
    options = run.split(value)
    found = facts.Cases()
    # Plain data, such as an element of an empty list, has no state dict: the call is made in the other cases.
    for when, option in [case for case in options if not _is_data(case[1])] or options:
        with run.under(when):
            found += [(when, built)] if (built := provenance.built(option)) else facts.of(run, option)
    return [(when, t if isinstance(t, Model | Optimizer | Scheduler | Stateful) else None) for when, t in found]


def _is_data(value: Value) -> bool:
    return not contents.of(value) and not getattr(value, "kind", None)


def _state(run: Trace, call: Invocation, owner: Owner, layout: Layout | None, source: str = "state_dict") -> State:
    return State(run.number(), owner, layout, source, taken=run.at(call.site))


def _others() -> Condition:
    return ~predicates.first("global")


@effect
def state_dict(run: Trace, call: Invocation) -> Value:
    receiver = call.receiver or NONE
    if modules.net_of(receiver):
        return of_model(run, call, receiver)

    role = receiver.role if isinstance(receiver, Obj) else None
    if role is None and (alike := provenance.any_of(run, receiver)):
        states = (State(run.number(), owner, taken=run.at(call.site)) for owner in alike)
        return contents.holding(run.unknown(), frozenset(map(StateDict, states)))

    if _is_data(receiver):
        return contents.holding(run.unknown(), contents.of(receiver))

    def one(owner: Owner) -> Value:
        layout = None if owner is None else Layout.FULL
        if isinstance(owner, Optimizer):
            engine = owner.model is not None and owner.model.wrapper in (Wrapper.DEEPSPEED, Wrapper.ZERO3)
            layout = None if engine else facts.raw_layout(owner.model and replace(owner.model, gathered=False))
        live = (owner.stepped or False) if isinstance(owner, Optimizer) else False if owner else None
        return state_dicts.take(run, replace(_state(run, call, owner, layout), live=live))

    return run.cases(_owners(run, receiver), one)


@effect
def unwrapped_state(run: Trace, call: Invocation) -> Value:
    """The state dict of the module inside any wrappers, or of the copy that an average keeps."""

    def one(value: Value) -> Value:
        inner = value.attrs.get("ema", value) if isinstance(value, Obj) and value.role is None else value
        core = run.each(inner, modules.core_of)
        modules.promote(run, core)
        return of_model(run, call, core)

    given = run.split(call.need("model"))
    return run.cases([(when, value) for when, value in given if not isinstance(value, Const)], one)


@effect
def adapter_state(run: Trace, call: Invocation) -> Value:
    """Picks the adapters' entries from a state dict, which by default it takes from the model."""
    model = call.need("model")
    modules.promote(run, model)
    return run.each(call.get("state") or of_model(run, call, model), lambda state: state_dicts.renamed(run, state))


def of_model(run: Trace, call: Invocation, model: Value) -> Value:
    return run.cases([(view.when, view) for view in modules.views(run, model)], lambda view: _of_view(run, call, view))


def _of_view(run: Trace, call: Invocation, view: View) -> Value:
    model = view.model
    state = replace(_state(run, call, model, facts.raw_layout(model)), prefix=model.prefix)
    if model.wrapper is None or not model.wrapper.flat:
        return state_dicts.take(run, replace(state, live=None if model.wrapper is None else True))
    if _gathers(view):
        modules.communicate(run, view, "state_dict", "state_dict", call.arguments)
    if model.bypassed and not _only_nested(view):
        unsure = model.child and model.nested is not False and not model.gathered
        return state_dicts.take(run, replace(state, layout=None if unsure else state.layout))

    def typed(kind: Value) -> Value:
        chosen = kind if isinstance(kind, StateType) else StateType(None)
        return state_dicts.take(
            run, replace(state, layout=chosen.layout, live=False, empty_on=chosen.first_only & _others())
        )

    return run.each(view.net.root.state_type or StateType(Layout.FULL), typed)


def _only_nested(view: View) -> bool:
    return bool(view.wrapping and view.model.nested and units.root_owns_nothing(view.wrapping.rule, view.net))


def _gathers(view: View) -> bool:
    """Whether FSDP1's state dict hooks run, which communicate."""
    model = view.model
    if not (model.wrapper and model.wrapper.flat):
        return False
    rule = view.wrapping.rule if view.wrapping else None
    # A part holds units too if the policy names layer classes and the part's own layers are out of sight.
    holds_units = not model.child or bool(rule and rule.classes and view.net.has_parameters and not view.net.complete)
    return not model.bypassed or bool(model.nested and holds_units and not model.gathered)


@effect
def get_state(run: Trace, call: Invocation) -> Value:
    api = call.option("api")
    model = call.given("model") or (call.runner.model if call.runner else None) or run.unknown()
    if api == "framework":
        return plans.each(run, call, lambda plan: gathered_by(run, call, model, plan))
    if api != "dcp":
        return _fsdp_optimizer_state(run, call, model)
    options = call.get("options")
    full, offload = (_setting(run, options, name) for name in ("full_state_dict", "cpu_offload"))
    single = containers.rounds(run, model, 1)[0] if isinstance(model, Seq) else model
    modules.promote(run, single)
    wanted = {"get_model_state_dict": (True,), "get_optimizer_state_dict": (False,)}.get(call.row.short, (True, False))

    whole = predicates.decided(run, full)

    def meet(view: View) -> Value:
        wrapper = view.model.wrapper
        if wrapper is None and whole:
            at = replace(run.at(call.site), assumptions=(_SHARDED,))
            run.emit(Collective(at, "state_dict", call.name, view.model))
        elif wrapper and wrapper.sharded and (whole or wrapper.flat):
            modules.communicate(run, view, "state_dict", call.name, call.arguments)
        return NONE

    def take(owner: Owner) -> Value:
        held = owner.model if isinstance(owner, Optimizer) else owner
        wrapper = held.wrapper if isinstance(held, Model) else None
        layout = Layout.FULL if whole or (wrapper and not wrapper.sharded) else None
        layout = layout or (Layout.SHARDED if wrapper and whole is False else None)
        empty = predicates.truth(run, offload) & _others() if whole else NEVER
        live = None if wrapper is None or whole is None else not (whole or wrapper.flat)
        state = _state(run, call, owner, layout, "getter")
        return state_dicts.take(run, replace(state, live=live, empty_on=empty, prefix=""))

    views = modules.views(run, single)
    run.cases([(view.when, view) for view in views], meet)
    weights: list[tuple[Condition, Owner]] = [(view.when, view.model) for view in views]
    parts = [run.cases(weights if of_weights else _optimizers(run, call, single), take) for of_weights in wanted]
    _mark_initialized(call.given("optimizer"))
    return parts[0] if len(parts) == 1 else pack(*parts)


def _first(run: Trace, value: Value) -> Value:
    return containers.rounds(run, value, 1)[0] if isinstance(value, Seq) else value


def _mark_initialized(optimizer: Value | None) -> None:
    for option in atoms(optimizer or NONE):
        if isinstance(option, Obj) and isinstance(option.role, Optim):
            option.role.stepped = option.role.stepped or None


def _setting(run: Trace, options: Value | None, name: str) -> Value:
    def read(option: Value) -> Value:
        if not isinstance(option, Obj):
            return FALSE
        return option.attrs.get(name) or (FALSE if option.built and name.startswith("broad") else run.unknown())

    return run.each(options or NONE, read)


def _fsdp_optimizer_state(run: Trace, call: Invocation, model: Value) -> Value:
    run.emit(Collective(run.at(call.site), "optimizer state", call.name, result_dropped=call.arguments.dropped))
    roots = [view.net.root for view in modules.views(run, model)]
    kind = run.narrow(roots[0].state_type or StateType(Layout.FULL)) if roots else None
    layout = Layout.FULL if call.option("full") else kind.layout if isinstance(kind, StateType) else None
    layout = Layout.SHARDED if call.row.short.startswith("sharded") else layout
    first_only = call.option("full") and predicates.decided(run, call.get("first_only"), True)

    def one(owner: Owner) -> Value:
        if call.option("api") == "fairscale" and owner is not None:
            run.emit(Use(run.at(call.site), owner, How.GATHER_OPTIMIZER))
        state = _state(run, call, owner, layout, "getter")
        return state_dicts.take(run, replace(state, live=False, empty_on=_others() if first_only else NEVER))

    return run.cases(_optimizers(run, call, model), one)


def _optimizers(run: Trace, call: Invocation, model: Value) -> list[tuple[Condition, Owner]]:
    """A call that takes a model and its optimizer says what an unknown second argument is."""
    return _owners(run, optimizers.training(run, _first(run, call.need("optimizer")), model))


def gathered_by(run: Trace, call: Invocation, model: Value, plan: Plan) -> Value:
    """A framework's own way to a whole state dict."""
    modules.promote(run, model)

    def one(view: View) -> Value:
        wrapper = view.model.wrapper
        if wrapper is None and view.wrapping is None:
            wrapper = plan.launch.wrapper
            ranks.meet(run, call, "state_dict", plan, ["fsdp1", "fsdp2", "zero3"])
        elif wrapper is Wrapper.FSDP1 and view.model.bypassed:
            return _of_view(run, call, view)
        elif wrapper is not None and wrapper.sharded:
            modules.communicate(run, view, "state_dict", call.name, call.arguments)
        sharded = wrapper is not None and wrapper.sharded
        state = _state(run, call, view.model, Layout.FULL, "getter")
        return state_dicts.take(
            run, replace(state, live=False if sharded else None, empty_on=_others() if sharded else NEVER)
        )

    return run.cases([(view.when, view) for view in modules.views(run, model)], one)


def restore(run: Trace, call: Invocation, target: Value, slot: Slot | None, template: Restore) -> None:
    def one(owner: Owner, source: Value) -> Value:
        role = source.role if isinstance(source, Obj) else None
        loaded = escaping.loaded_in(source)
        event = replace(template, at=run.at(call.site), target=owner, state_site=slot.site if slot else None)
        if isinstance(role, StateDict):
            event = replace(event, state=role.state)
        if loaded is not None:
            tested = any(load == loaded.load for load, _ in run.notes.tested)
            event = replace(event, load=loaded.load, keys=loaded.keys, tested=tested)
            if loaded is not role:
                run.emit(KeyRead(run.at(call.site), loaded.load, loaded.keys))
        elif isinstance(source, Dict):
            escapes.escape(run, source, call.site, reshapes=False, active=any(map(escapes.is_tracked, [source])))
        found = contents.of(source)
        for load in provenance.loads_in(found) if loaded is None else ():
            run.emit(Transfer(event.at, load, True, owner))
        if not provenance.loads_in(found) and any(isinstance(each, Mark) for each in found):
            run.emit(Transfer(event.at, None, True, owner))
        run.emit(
            event
            if event.expects or event.via != "load_state_dict"
            else replace(event, expects=_expected(run, target, owner))
        )
        return NONE

    state = slot.value if slot else run.unknown()
    nets = [net for net in map(modules.net_of, atoms(target)) if net]
    template = replace(template, frozen=any(map(units.is_frozen, nets)))
    if _is_data(target):
        escapes.escape(run, state, call.site, reshapes=False)
        return
    run.cases(_owners(run, target), lambda owner: run.each(state, lambda source: one(owner, source)))
    _mark_initialized(target)


def _expected(run: Trace, target: Value, owner: Owner) -> Layout | None:
    if isinstance(owner, Optimizer):
        return facts.raw_layout(owner.model)
    if not isinstance(owner, Model) or owner.wrapper is None:
        return None
    if owner.wrapper.flat and not owner.bypassed:
        kind = run.narrow(modules.views(run, target)[0].net.root.state_type or StateType(Layout.FULL))
        return kind.layout if isinstance(kind, StateType) else None
    return facts.raw_layout(owner)


@effect
def load_state_dict(run: Trace, call: Invocation) -> Value:
    target = call.receiver or NONE
    for view in modules.views(run, target):
        if _gathers(view):
            modules.communicate(run, view, "load_state_dict", "load_state_dict", call.arguments)
    strict = predicates.decided(run, call.get("strict"), True)
    template = Restore(run.at(None), None, strict=strict, result_dropped=call.arguments.dropped)
    if predicates.decided(run, call.get("assign"), False) is not False:
        # The loaded tensors become the parameters, whatever their layout.
        template = replace(template, via="setter")
    restore(run, call, target, call.slot("state"), template)
    return run.unknown()


@effect
def set_state(run: Trace, call: Invocation) -> Value:
    options, model = call.get("options"), _first(run, call.need("model"))
    full = predicates.decided(run, _setting(run, options, "full_state_dict"))
    broadcast = predicates.decided(run, _setting(run, options, "broadcast_from_rank0")) is not False
    template = Restore(run.at(None), None, via="setter", broadcast=broadcast, result_dropped=call.arguments.dropped)
    template = replace(template, expects=Layout.FULL if full else None, strict=None)
    modules.promote(run, model)
    for view in modules.views(run, model):
        if view.model.wrapper and view.model.wrapper.sharded and (full or view.model.wrapper.flat):
            modules.communicate(run, view, "load_state_dict", call.name, call.arguments)
    if "model_state" in call.row.args:
        restore(run, call, model, call.slot("model_state"), template)
    if "optimizer_state" in call.row.args:
        for optimizer in (
            containers.rounds(run, given, 4) if isinstance(given := call.need("optimizer"), Seq) else [given]
        ):
            restore(run, call, optimizers.training(run, optimizer, model), call.slot("optimizer_state"), template)
    return run.unknown()


@effect
def fill(run: Trace, call: Invocation) -> Value:
    """Sets some of a model's parameters, under keys that the library rewrites."""
    modules.promote(run, call.need("model"))
    provenance.filled(run, call.need("model"), call.need("state"), call.site)
    escapes.escape(run, call.need("state"), call.site, reshapes=False)
    return run.unknown()


@effect
def rename_keys(run: Trace, call: Invocation) -> Value:
    state_dicts.rewritten(run, call.need("state"), call.site)
    return NONE


@effect
def convert_state(run: Trace, call: Invocation) -> Value:
    """FSDP1 turns a whole optimizer state into this rank's part."""
    if call.option("collective"):
        run.emit(Collective(run.at(call.site), "optimizer state", call.name))
    for value in call.arguments.all():
        if not modules.net_of(value) and not optimizers.is_optimizer(value):
            escapes.escape(run, value, call.site, reshapes=False)
    loads = provenance.loads_in(contents.of_all(call.arguments.all()))
    result = contents.holding(run.unknown(), frozenset(loads or (Mark.UNSEEN,)))
    for load in loads:
        run.emit(Transfer(run.at(call.site), load))
    return result
