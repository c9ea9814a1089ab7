"""Effects that write or read a checkpoint with torch alone."""

from __future__ import annotations

from dataclasses import replace

from fsdplint.interpreter import attributes, calls, predicates
from fsdplint.interpreter.values import (
    ANY_RANK,
    CLOCK,
    NONE,
    RANDOM,
    TRUE,
    Const,
    Obj,
    Seq,
    Slot,
    Value,
    atoms,
    positional,
    taint_of,
)
from fsdplint.training import facts, files, groups, modules, payloads, provenance, ranks, snapshots
from fsdplint.training.invocation import Invocation, effect
from fsdplint.training.objects import Future, Loaded, RankOwn, Stream, Weights
from fsdplint.training.trace import Trace
from fsdplint_rules.conditions import NEVER
from fsdplint_rules.facts import Collective, How, Item, Layout, Load, Path, PerRank, Save, Sink, Use, Wrapper

_SINKS = {"torch": Sink.TORCH, "tensors": Sink.TENSORS}


def path_of(run: Trace, call: Invocation) -> Path | None:
    role = "path" if call.get("path") is not None or call.given("writer") is None else "writer"
    value = call.given(role)
    known = role == "path" or (isinstance(value, Obj) and isinstance(value.role, Stream))
    return files.path_of(run, value, call.site_of(role)) if known else None


def _is_buffer(value: Value | None) -> bool:
    return isinstance(value, Obj) and value.name == "BytesIO"


@effect
def save(run: Trace, call: Invocation) -> Value:
    def write(_: object) -> Value:
        payload = payloads.collect(run, call.slot("payload"), call.site)
        path = None if _is_buffer(call.given("path")) else path_of(run, call)
        sink = _SINKS[call.option("sink", "torch")]
        items = tuple(payload.items)
        event = Save(run.at(call.site), sink, items, path, call.name, layout=Layout.FULL, complete=payload.complete)
        named = path is not None and not files.is_open(call.given("path"))
        run.emit(replace(event, unrestricted=call.option("unrestricted", False), to_path=named))
        if files.is_open(call.given("path")):
            files.content_written(run, call.need("path"), call.need("payload"))
        else:
            files.touch(run, call, "write", path, differs=files.differs_by_rank(call.given("payload")))
        return NONE

    return run.cases([(run.pc & predicates.first("global") if call.option("first_only") else run.pc, None)], write)


@effect
def load(run: Trace, call: Invocation) -> Value:
    path, given = path_of(run, call), call.get("weights_only")
    restricted = predicates.decided(run, given, call.option("weights_only", call.option("sink") != "tensors" or None))
    restricted = None if restricted and run.safe_globals else restricted
    if not files.is_open(call.given("path")):
        files.touch(run, call, "read", path)
    sink = _SINKS[call.option("sink", "torch")]
    event = Load(run.at(call.site), run.number(), sink, (), path, call.name, restricted, given is not None)
    run.emit(replace(event, layout=Layout.FULL))
    if provenance.reads_samples(run):
        run.samples.add(event.id)
    return Obj(run.number(), role=Loaded(event.id))


def _takes_all_ranks(run: Trace, call: Invocation, op: str) -> bool:
    together = predicates.decided(run, call.get("alone"), False) is False
    # An asynchronous save is given a group of its own, but still one of all ranks.
    whole = groups.whole_job(run, call.get("group"))
    everyone = run.pc.meets(whole)
    if together and everyone:
        ranks.flag_below_guard(run)
        run.emit(Collective(run.at(call.site, run.pc & whole), op, call.name, result_dropped=call.arguments.dropped))
    elif together:
        run.emit(Collective(run.at(call.site), "?"))
    return together and (everyone or bool(call.option("background")))


@effect
def save_sharded(run: Trace, call: Invocation) -> Value:
    payload = payloads.collect(run, call.slot("payload"), call.site, converts=True)
    path, together = path_of(run, call), _takes_all_ranks(run, call, "save")
    event = Save(run.at(call.site), Sink.DCP, tuple(payload.items), path, call.name, together, layout=Layout.SHARDED)
    event = replace(event, complete=payload.complete, result_dropped=call.arguments.dropped)
    if call.option("background"):
        backend = groups.backend_of(run, call.get("group")) or ""
        # With a backend for each device, the save talks over the CPU's while training uses the other.
        apart = not groups.is_default(call.get("group")) or "," in backend
        event = replace(event, future=run.number(), own_group=apart, lacks_cpu_backend=backend in ("nccl", "cuda:nccl"))
    run.emit(event)
    files.touch(run, call, "write", path, tolerant=True)
    return Obj(run.number(), role=Future(event.future), built=True) if event.future else run.unknown()


@effect
def load_sharded(run: Trace, call: Invocation) -> Value:
    payload = payloads.collect(run, call.slot("payload"), call.site, converts=True)
    path = path_of(run, call)
    files.touch(run, call, "read", path)
    _takes_all_ranks(run, call, "load")
    event = Load(run.at(call.site), run.number(), Sink.DCP, tuple(payload.items), path, call.name)
    run.emit(replace(event, layout=Layout.SHARDED, template_site=call.site_of("payload")))
    payloads.mark_filled(run, call.need("payload"), payload, event.id, in_place=True)
    restore_stateful(run, call, payload, event.id)
    return NONE


def restore_stateful(run: Trace, call: Invocation, payload: payloads.Payload, load: int, nested: bool = False) -> None:
    """The loader hands each stateful object of the project its entry; most loaders, only at the top level."""
    for item, value in list(payload.objects):
        is_reached = len(item.keys) == 1 or (nested and bool(item.keys))
        if isinstance(value, Obj) and is_reached and not item.inside and facts.is_stateful(run, value):
            entry = positional(call.site, Obj(run.number(), role=Loaded(load, item.keys)))
            run.cases([(item.when, value)], lambda obj: attributes.call_own(run, obj, "load_state_dict", entry) or NONE)  # noqa: B023


@effect
def save_pretrained(run: Trace, call: Invocation) -> Value:
    model, path = call.need("model"), path_of(run, call)
    views = modules.views(run, model)
    if not views:
        # It may be a tokenizer or a config, which unlike a model writes on every rank that asks.
        items = tuple(payloads.collect(run, call.slot("state"), call.site).items)
        if call.slot("state") is None:
            made = provenance.pretrained(run, model)
            items = (Item(facts.DATUM, "payload") if made == () else Item(None, "payload", made_from=made),)
        run.emit(Save(run.at(call.site), Sink.TENSORS, items, path, "save_pretrained", complete=False))
        files.touch(run, call, "write", path, tolerant=True)
        return run.unknown()
    state = call.get("state") or snapshots.of_model(run, call, modules.core_of(model))
    if call.given("state") is None and call.get("state") is not None and isinstance(state, Obj):
        state.made_of = Weights(model, run.number()).contents()  # `**` may pass it, in any layout
    if call.get("state") is None:
        for view in views:
            held = view.model
            holds_units = held.wrapper is Wrapper.FSDP1 and held.child and held.nested and not held.gathered
            run.assumed += ["the wrap policy makes units inside this model"] if holds_units else []
            if holds_units or (held.wrapper is Wrapper.FSDP2 and view.net.adapted):
                modules.communicate(run, view, "state_dict", call.name, call.arguments)
    # Adapters are gathered by their library under FSDP2, and whole under FSDP1 when they sit in nested units.
    whole = any(view.net.adapted and (view.model.nested or view.model.wrapper is Wrapper.FSDP2) for view in views)
    slot = None if whole else Slot(state, call.site_of("state") or call.site)
    when = run.pc & predicates.truth(run, call.get("first") or TRUE) & predicates.first("global")

    def write(_: object) -> Value:
        items = tuple(payloads.collect(run, slot, call.site).items)
        run.emit(Save(run.at(call.site), Sink.TENSORS, items, path, "save_pretrained", layout=Layout.FULL))
        files.touch(run, call, "write", path, tolerant=True)
        return NONE

    return run.cases([(when, None)], write) if when is not NEVER else NONE


@effect
def save_model(run: Trace, call: Invocation) -> Value:
    """safetensors takes the state dict itself."""
    state = Slot(snapshots.of_model(run, call, call.need("model")), call.site_of("model"))
    items, path = tuple(payloads.collect(run, state, call.site).items), path_of(run, call)
    run.emit(Save(run.at(call.site), Sink.TENSORS, items, path, call.name, layout=Layout.FULL))
    files.touch(run, call, "write", path)
    return NONE


@effect
def load_model(run: Trace, call: Invocation) -> Value:
    path = path_of(run, call)
    files.touch(run, call, "read", path)
    event = run.emit(Load(run.at(call.site), run.number(), Sink.TENSORS, (), path, call.name, layout=Layout.FULL))
    restore = attributes.read(run, call.need("model"), "load_state_dict", call.site)
    return calls.call(run, restore, positional(call.site, Obj(run.number(), role=Loaded(event.id))))


def _reads_by_index(loader: Value | None) -> bool:
    """Only a map-style dataset takes these. Its loader's position is a count of batches, which all ranks share."""
    options = loader.attrs if isinstance(loader, Obj) else {}
    given = (value for name in ("sampler", "batch_sampler", "shuffle") for value in atoms(options.get(name, NONE)))
    return any(not isinstance(value, Const) or value.value for value in given)


@effect
def per_rank(run: Trace, call: Invocation) -> Value:
    if _reads_by_index(call.receiver):
        return snapshots.state_dict(run, call)
    found = Obj(run.number(), role=RankOwn(PerRank(call.option("what"))))
    foreign = call.option("foreign")
    return Seq([Slot(found), Slot(Obj(run.number(), kind=foreign))], kind="tuple") if foreign else found


@effect
def seed(run: Trace, call: Invocation) -> Value:
    own = any(taint_of(value) & (ANY_RANK | CLOCK | RANDOM) for value in call.arguments.all())
    how = "state" if call.option("state") else "own seed" if own else "seed"
    run.emit(Use(run.at(call.site), PerRank("RNG state"), How.SEED, how))
    return run.unknown()


@effect
def allow_globals(run: Trace, call: Invocation) -> Value:
    run.safe_globals = True
    return run.unknown()
