"""Effects that build modules, or take parts of them."""

from __future__ import annotations

from collections.abc import Callable

from fsdplint.analysis import attributes, classes, containers, logic, nets
from fsdplint.analysis.effects import plans
from fsdplint.analysis.effects.invocation import Invocation, effect
from fsdplint.analysis.effects.python import copy_of_model
from fsdplint.analysis.roles import Net, Plan, Weights
from fsdplint.analysis.run import Run
from fsdplint.analysis.values import NONE, Class, Const, Context, Dict, Obj, Seq, Value, pack, sample
from fsdplint_rules.conditions import ALWAYS
from fsdplint_rules.facts import How, Pretrained, Use, Wrapper


@effect
def module(run: Run, call: Invocation) -> Value:
    obj = call.new()
    if call.instance is None:
        if call.row.short.startswith("from_") or call.row.short.islower():
            obj.kind = call.row.bases[0]
        names = tuple(name.rpartition(".")[2] for name in run.library.lineage(obj.kind or nets.MODULE))
        if isinstance(call.receiver, Class):
            obj.cls, names = call.receiver, classes.names(run, call.receiver)
        nets.create(run, obj, names, call.site).complete = (
            obj.kind == f"torch.nn.{names[0]}" and "Transformer" not in names[0]
        )
    net = obj.role
    if not isinstance(net, Net):
        return obj
    net.has_parameters = net.has_parameters or call.option("parameters")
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


def _fill(run: Run, call: Invocation, obj: Obj, net: Net) -> None:
    given = call.arguments
    layers: dict[str, Value] = {f"[{index}]": slot.value for index, slot in enumerate(given.values)}
    first = run.narrow(given.values[0].value) if given.values else None
    if isinstance(first, Dict):
        layers = {key: slot.value for key, slot in first.slots.items() if isinstance(key, str)}
    elif isinstance(first, Seq):
        layers = {f"[{index}]": slot.value for index, slot in enumerate(first.slots)}
    exact = not given.more_values and not (isinstance(first, Seq | Dict) and first.open)
    for name, layer in layers.items():
        attributes.write(run, obj, name if exact else "[]", layer, call.site)
        if child := nets.net_of(layer):
            child.name = name.strip("[]")
    if exact and layers and "[0]" in layers:
        obj.attrs["[-1]"] = layers[f"[{len(layers) - 1}]"]
    net.complete &= exact
    if net.complete and layers and all(child.has_parameters is False for child in net.children):
        net.has_parameters = False


def _embeddings(run: Run, call: Invocation, model: Obj, config: Obj) -> None:
    """The one part of a Transformers model that its config tells enough about: a tied embedding and head."""
    if not logic.decided(run, config.attrs.get("tie_word_embeddings")) or "LM" not in (model.kind or ""):
        return
    size = _product(config.attrs.get("vocab_size"), config.attrs.get("hidden_size"))
    parts = [Net(run.number(), classes=(name,), has_parameters=True, size=size) for name in ("Linear", "Embedding")]
    for part, name in zip(parts, ("lm_head", "embed_tokens"), strict=True):
        model.role.adopt(part, name)
    run.ties.append((run.pc, parts[0], parts[1], config.source or call.site))


def _pretrained(run: Run, call: Invocation, model: Obj, plan: Value) -> Value:
    launch = plans.adopt(run, plan).launch if isinstance(plan, Plan) else None
    if launch and launch.wrapper in (Wrapper.FSDP1, Wrapper.FSDP2):
        for view in nets.views(run, model):
            run.emit(Pretrained(run.at(call.site), view.model, launch.ram_efficient, launch.ram_efficient_site))
    return NONE


def _model(run: Run, call: Invocation) -> Value:
    model = call.need("model")
    nets.promote(run, model)
    return model


@effect
def children(run: Run, call: Invocation) -> Value:
    core = nets.core_of(_model(run, call))
    if not isinstance(core, Obj):
        return run.unknown()
    if (name := call.given("name")) is not None:
        return containers.read(run, core, name, call.site)
    child = nets.any_child(run, core)
    return sample(pack(run.unknown(), child) if call.option("named") else child)


@effect
def parameters(run: Run, call: Invocation) -> Value:
    model, order = _model(run, call), run.number()
    tensor = Obj(run.number(), role=Weights(model, order, when=run.pc))
    name = Obj(run.number(), role=Weights(model, order, named=True))
    return sample(pack(name, tensor) if call.option("named") else tensor)


@effect
def freeze(run: Run, call: Invocation) -> Value:
    model = _model(run, call)
    nets.freeze(run, Weights(model, 0, when=run.pc), logic.decided(run, call.get("flag"), True), call.site)
    return model


@effect
def adapt(run: Run, call: Invocation) -> Value:
    model = _model(run, call)
    for view in nets.views(run, model):
        view.net.adapted, view.net.complete = True, False
        view.net.frozen, view.net.part_frozen = None, (view.when, call.site)
    return model


@effect
def compute(run: Run, call: Invocation) -> Value:
    if isinstance(call.receiver, Obj) and call.receiver.cls and call.row.short == "forward":
        return run.unknown()  # `super().forward`
    return nets.forward(run, _model(run, call), call.arguments, "" if call.row.short == "forward" else call.row.short)


@effect
def clip(run: Run, call: Invocation) -> Value:
    if weights := nets.weights_of(run, call.need("parameters")):
        for view in nets.views(run, weights.model):
            model = view.model
            if model.wrapper is Wrapper.FSDP2 or (call.option("aware") and model.wrapper is Wrapper.FSDP1):
                nets.communicate(run, view, "clip", call.name, call.arguments)
            if not call.option("aware"):
                run.emit(Use(run.at(call.site, view.when), model, How.CLIP))
    return run.unknown()


@effect
def average(run: Run, call: Invocation) -> Value:
    copy_of_model(run, _model(run, call), call)
    return run.unknown()


@effect
def on_meta(run: Run, call: Invocation) -> Value:
    device, flag = call.given("device"), call.get("when")
    when = ALWAYS
    if "device" in call.row.args:
        when = logic.over(run, device or NONE, lambda v: logic.known(isinstance(v, Const) and v.value == "meta"))
    elif "when" in call.row.args:
        when = logic.truth(run, flag or NONE)
    if "device" in call.row.args and not run.pc.meets(when):
        return run.unknown()

    def around(inside: Callable[[Value], None]) -> None:
        outer, run.on_meta = run.on_meta, when
        inside(NONE)
        run.on_meta = outer

    return Context(around)
