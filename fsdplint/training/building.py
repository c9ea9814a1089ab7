"""Effects that build modules, or take parts of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from fsdplint.interpreter import attributes, classes, containers, expressions, predicates
from fsdplint.interpreter.invocation import LibraryCall
from fsdplint.interpreter.values import (
    FALSE,
    NONE,
    TRUE,
    Bound,
    Class,
    Const,
    Context,
    Dict,
    Func,
    Obj,
    Partial,
    Seq,
    Value,
    pack,
    sample,
)
from fsdplint.training import files, freezing, modules, plans, units
from fsdplint.training.invocation import Invocation, effect
from fsdplint.training.objects import Module, Plan, Weights, Wrapped
from fsdplint.training.trace import Trace
from fsdplint_rules import wrappers
from fsdplint_rules.conditions import ALWAYS
from fsdplint_rules.facts import How, Pretrained, Use, Wrapper


@effect
def module(run: Trace, call: Invocation) -> Value:
    obj = call.new()
    files.note_pretrained(run, call)
    if call.instance is None:
        if call.row.short.startswith("from_") or call.row.short.islower():
            obj.kind = call.row.bases[0]
        names = tuple(name.rpartition(".")[2] for name in run.library.lineage(obj.kind or modules.MODULE))
        if isinstance(call.receiver, Class):
            obj.cls, names = call.receiver, classes.names(run, call.receiver)
        modules.create(run, obj, names, call.site).complete = (
            obj.kind == f"torch.nn.{names[0]}" and "Transformer" not in names[0]
        )
    net = obj.role
    if not isinstance(net, Module):
        return obj
    net.has_parameters = net.has_parameters or call.option("parameters")
    if call.option("holds") and call.instance is None:
        net.complete = True
        for name in call.option("holds"):
            part = Module(run.number(), classes=(name, "Module"), plain=True, complete=True)
            net.adopt(part, name)
    if call.option("container"):
        _fill(run, call, obj, net)
    if call.option("size"):
        net.size = _product(*(_sized(call, spec) for spec in call.option("size")))
    if isinstance(config := call.given("config"), Obj) and call.instance is None:
        _embeddings(run, call, obj, config)
    if call.option("pretrained") and run.accelerator is not None:
        run.each(run.accelerator.plan, lambda plan: _pretrained(run, call, obj, plan))
    return obj


def _sized(call: Invocation, spec: str) -> Value | None:
    position, _, keyword = spec.partition(":")
    values = call.arguments.values
    return values[int(position)].value if int(position) < len(values) else call.keyword(keyword)


def _product(rows: Value | None, columns: Value | None) -> float | None:
    numbers = [v.value for v in (rows, columns) if isinstance(v, Const) and isinstance(v.value, int)]
    return numbers[0] * numbers[1] if len(numbers) == 2 else None


def _fill(run: Trace, call: Invocation, obj: Obj, net: Module) -> None:
    given = call.arguments
    layers: dict[str, Value] = {f"[{index}]": slot.value for index, slot in enumerate(given.values)}
    first = run.narrow(given.values[0].value) if given.values else given.spread
    if isinstance(first, Dict):
        layers = {key: slot.value for key, slot in first.slots.items() if isinstance(key, str)}
    elif isinstance(first, Seq):
        layers = {f"[{index}]": slot.value for index, slot in enumerate(first.slots)}
    exact = not given.more_values and not (isinstance(first, Seq | Dict) and first.open)
    # However many layers a loop makes, they are of the classes that were seen.
    sampled = isinstance(first, Seq) and bool(first.slots) and (not given.more_values or first is given.spread)
    for name, layer in layers.items():
        attributes.write(run, obj, name if exact else "[]", layer, call.site)
        if child := modules.net_of(layer):
            child.name = name.strip("[]")
    if exact and layers and "[0]" in layers:
        obj.attrs["[-1]"] = layers[f"[{len(layers) - 1}]"]
    net.complete &= exact or sampled
    if net.complete and layers and all(child.has_parameters is False for child in net.children):
        net.has_parameters = False


def _embeddings(run: Trace, call: Invocation, model: Obj, config: Obj) -> None:
    """The one part of a Transformers model that its config tells enough about: a tied embedding and head."""
    if not predicates.decided(run, config.attrs.get("tie_word_embeddings")) or "LM" not in (model.kind or ""):
        return
    size = _product(config.attrs.get("vocab_size"), config.attrs.get("hidden_size"))
    parts = [Module(run.number(), classes=(name,), has_parameters=True, size=size) for name in ("Linear", "Embedding")]
    for part, name in zip(parts, ("lm_head", "embed_tokens"), strict=True):
        assert isinstance(model.role, Module)
        model.role.adopt(part, name)
    run.ties.append((run.pc, parts[0], parts[1], config.source or call.site))


def _pretrained(run: Trace, call: Invocation, model: Obj, plan: Value) -> Value:
    launch = plans.adopt(run, plan).launch if isinstance(plan, Plan) else None
    if launch and launch.wrapper in (Wrapper.FSDP1, Wrapper.FSDP2):
        for view in modules.views(run, model):
            run.emit(Pretrained(run.at(call.site), view.model, launch.ram_efficient, launch.ram_efficient_site))
    return NONE


def _model(run: Trace, call: Invocation) -> Value:
    model = call.need("model")
    modules.promote(run, model)
    return model


@effect
def children(run: Trace, call: Invocation) -> Value:
    core = modules.core_of(_model(run, call))
    if not isinstance(core, Obj):
        return run.unknown()
    if (name := call.given("name")) is not None:
        return containers.read(run, core, name, call.site)
    child = modules.any_child(run, core)
    return sample(pack(run.unknown(), child) if call.option("named") else child)


@effect
def parameters(run: Trace, call: Invocation) -> Value:
    model, order = _model(run, call), run.number()
    tensor = Obj(run.number(), role=Weights(model, order, when=run.pc))
    name = Obj(run.number(), role=Weights(model, order, named=True))
    return sample(pack(name, tensor) if call.option("named") else tensor)


@effect
def freeze(run: Trace, call: Invocation) -> Value:
    model = _model(run, call)
    freezing.set_all(run, model, FALSE if call.option("always") else call.get("flag") or TRUE, call.site)
    return model


@effect
def initialize(run: Trace, call: Invocation) -> Value:
    """`apply` does so only with a function that calls an initialiser."""
    given, function = call.need("model"), call.given("function")
    while isinstance(function, Bound | Partial):
        function = function.callee
    names = function.function.calls if isinstance(function, Func) else ()
    fills = any(run.library.row(f"torch.nn.init.{name}") or name == "reset_parameters" for name in names)
    if run.has_loaded and (fills or "function" not in call.row.args):
        weights = modules.weights_of(run, given)
        for view in modules.views(run, weights.model if weights else given):
            if not units.is_frozen(view.net):
                run.emit(Use(run.at(call.site, view.when), view.model, How.INITIALIZE))
    return given


@effect
def adapt(run: Trace, call: Invocation) -> Value:
    model = _model(run, call)
    files.note_pretrained(run, call)
    trains = predicates.truth(run, call.get("trains") or FALSE) if "trains" in call.row.args else ALWAYS
    for view in modules.views(run, model):
        view.net.complete = False
        if view.when.meets(trains):
            freezing.add_adapters(view.net, view.when & trains, call.site)
        else:
            freezing.set_all(run, view.reference, FALSE, call.site)
    return model


@effect
def attribute_dict(run: Trace, call: Invocation) -> Value:
    """A dict whose entries are also attributes. One that is made from a config stands for that config."""
    given = call.arguments
    if not given.values and not given.more_values:
        return Dict(dict(given.keywords.items()), given.more_keywords, run.pc)
    return given.values[0].value if given.values and not given.keywords else run.unknown()


@effect
def compute(run: Trace, call: Invocation) -> Value:
    if isinstance(call.receiver, Obj) and call.receiver.cls and call.row.short == "forward":
        return run.unknown()  # `super().forward`
    return modules.forward(
        run, _model(run, call), call.arguments, "" if call.row.short == "forward" else call.row.short
    )


@effect
def clip(run: Trace, call: Invocation) -> Value:
    if weights := modules.weights_of(run, call.need("parameters")):
        for view in modules.views(run, weights.model):
            model = view.model
            if model.wrapper is Wrapper.FSDP2 or (call.option("aware") and model.wrapper is Wrapper.FSDP1):
                modules.communicate(run, view, "clip", call.name, call.arguments)
            if not call.option("aware"):
                run.emit(Use(run.at(call.site, view.when), model, How.CLIP))
    return run.unknown()


@effect
def average(run: Trace, call: Invocation) -> Value:
    twin = copy_of_model(run, _model(run, call), call)
    if name := call.option("kept_as"):
        return Obj(run.number(), attrs={name: twin}, born=run.pc)
    shell = wrappers.PARALLEL
    return run.each(twin, lambda inner: Wrapped(inner, modules.MODULE, shell.prefix, shell.attribute))


@effect
def on_meta(run: Trace, call: Invocation) -> Value:
    device, flag = call.given("device"), call.get("when")
    when = ALWAYS
    if "device" in call.row.args:
        when = predicates.over(
            run, device or NONE, lambda v: predicates.known(isinstance(v, Const) and v.value == "meta")
        )
    elif "when" in call.row.args:
        when = predicates.truth(run, flag or NONE)
    if "device" in call.row.args and not run.pc.meets(when):
        return expressions.derived(run, call.row.short, *call.arguments.all())

    def around(inside: Callable[[Value], None]) -> None:
        outer, run.on_meta = run.on_meta, when
        inside(NONE)
        run.on_meta = outer

    return Context(around)


def copy_of_model(run: Trace, model: Value, call: LibraryCall) -> Value:
    views = modules.views(run, model)
    for view in views:
        run.emit(Use(run.at(call.site, view.when), view.model, How.COPY, call.name))
    references = dict.fromkeys(view.reference for view in views)
    whole = [view.model.wrapper in (Wrapper.NONE, Wrapper.DDP) and not view.net.inner for view in views]
    if not views or not all(whole):
        twin = run.unknown()
        modules.promote(run, twin)
        assert isinstance(twin.role, Module)
        twin.role.copy = True
        return twin
    twins = {reference: _twin(run, reference, call) for reference in references}
    return run.choose([(view.when, twins[view.reference]) for view in views])


def _twin(run: Trace, reference: Value, call: LibraryCall) -> Value:
    if isinstance(reference, Wrapped):
        return replace(reference, inner=_twin(run, reference.inner, call))
    assert isinstance(reference, Obj)
    net = reference.role
    assert isinstance(net, Module)
    twin = Obj(run.number(), cls=reference.cls, kind=reference.kind, built=reference.built, born=run.pc)
    twin.role = Module(run.number(), call.site, classes=net.classes, plain=True, has_parameters=net.has_parameters)
    twin.role.copy = True
    return twin
