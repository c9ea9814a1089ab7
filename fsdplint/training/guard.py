"""Effects of the guard's own calls, and of its Checkpointer."""

from __future__ import annotations

from dataclasses import replace

from fsdplint.interpreter import attributes, contents, limits, predicates, strings
from fsdplint.interpreter.history import RESUMED
from fsdplint.interpreter.values import NONE, PLAIN, SHARED, Const, Dict, Func, Obj, Partial, Slot, Value, atoms
from fsdplint.training import facts, files, payloads, ranks, saving
from fsdplint.training.invocation import Invocation, effect
from fsdplint.training.objects import Checkpoints, Loaded
from fsdplint.training.trace import Trace
from fsdplint_rules.facts import Collective, Foreign, Item, Load, Path, Save, Sink
from fsdplint_rules.facts.checkpoints import Series


def _meet(run: Trace, call: Invocation, steers: bool = False) -> None:
    if run.world_size != 1:
        ranks.flag_below_guard(run)
        dropped = call.arguments.dropped
        run.emit(Collective(run.at(call.site), "guard", call.name, result_dropped=dropped, steers=steers))


def _collect(run: Trace, call: Invocation, state: Slot | None) -> payloads.Payload:
    """The guard turns paths, namespaces, arrays and the like into plain data. It refuses code."""
    payload = payloads.collect(run, state, call.site, converts=True)
    code = [item for item, value in payload.objects if isinstance(value, Func | Partial) and not item.inside]
    payload.items = [item if item in code else _converted(item) for item in payload.items]
    return payload


def _converted(item: Item) -> Item:
    if not isinstance(item.value, Foreign):
        return item
    return replace(item, value=None if item.value.holds_objects else facts.DATUM)


def _save(run: Trace, call: Invocation, state: Slot | None, path: Path | None, series: Series | None = None) -> None:
    payload = _collect(run, call, state)
    event = Save(run.at(call.site), Sink.GUARD, tuple(payload.items), path, call.name, collective=True)
    run.emit(replace(event, complete=payload.complete, series=series))
    if not call.option("rehearses"):
        files.touch(run, call, "write", path, tolerant=True)


def _load(run: Trace, call: Invocation, state: Slot | None, event: Load) -> None:
    payload = _collect(run, call, state)
    site = state.site if state else None
    run.emit(replace(event, at=run.at(call.site), items=tuple(payload.items), template_site=site))
    if state:
        payloads.mark_filled(run, state.value, payload, event.id, in_place=True)
        _fill_holders(run, call, state.value, Loaded(event.id))
    saving.restore_stateful(run, call, payload, event.id, nested=True)


def _fill_holders(run: Trace, call: Invocation, value: Value, place: Loaded) -> None:
    """Inner dicts, tensors, dataclasses and namespaces are restored in place, so any name for one shows the load."""
    for holder in atoms(value) if len(place.keys) <= limits.HELD_DEPTH else ():
        if isinstance(holder, Dict):
            holder.role = place
            for key, slot in holder.slots.items():
                keys = (*place.keys, key if isinstance(key, str | int) else None)
                _fill_holders(run, call, slot.value, Loaded(place.load, keys))
        elif isinstance(holder, Obj) and run.history.how(holder.key) == "torch.tensor":
            # It is no plain entry: a later `+=` changes what is saved, which the walk does not see.
            holder.key = run.key(("filled by", place.load, place.keys))
        elif isinstance(holder, Obj) and holder.role is None and not facts.is_stateful(run, holder):
            for name, held in list(holder.attrs.items()):
                if isinstance(name, str) and facts.is_number(held):
                    keys = (*place.keys, name)
                    saved = Obj(run.key((place.load, keys)), name, role=Loaded(place.load, keys))
                    attributes.write(run, holder, name, saved, call.site)


@effect
def guard_save(run: Trace, call: Invocation) -> Value:
    _meet(run, call)
    _save(run, call, call.slot("payload"), saving.path_of(run, call))
    return run.unknown(SHARED)


@effect
def guard_load(run: Trace, call: Invocation) -> Value:
    path, partial = saving.path_of(run, call), predicates.decided(run, call.get("strict"), True) is not True
    files.touch(run, call, "read", path)
    _meet(run, call)
    event = Load(run.at(call.site), run.number(), Sink.GUARD, (), path, call.name, partial=partial)
    _load(run, call, call.slot("payload"), event)
    return run.unknown(SHARED)


@effect
def checkpointer(run: Trace, call: Invocation) -> Value:
    _meet(run, call, steers=True)
    made = call.new()
    made.role = _checkpoints(run, call, call.slot("payload"), call.need("path"))
    return made


def _checkpoints(run: Trace, call: Invocation, state: Slot | None, root: Value) -> Checkpoints:
    folder = files.path_of(run, root, call.site_of("path")) or Path(strings.text_of(run, run.unknown()).text)
    return Checkpoints(state, root, Series(folder, call.site))


def _receiver(run: Trace, call: Invocation) -> Checkpoints:
    """Of one that is known by its annotation alone, the state and the root are not."""
    holder = call.receiver if isinstance(call.receiver, Obj) else run.unknown()
    if not isinstance(holder.role, Checkpoints):
        holder.role = _checkpoints(run, call, None, run.unknown())
    return holder.role


def _entry(run: Trace, call: Invocation, held: Checkpoints, step: Value) -> Path | None:
    form = run.library.rows[call.row.name.rpartition(".")[0]].options["entry"]
    number = step.value if isinstance(step, Const) else None
    name = Const(form.format(number)) if isinstance(number, int) else strings.fill(run, Const(form), [step])
    return files.path_of(run, strings.concatenate(run, (held.root, name), "/"), call.site_of("step"))


@effect
def checkpointer_save(run: Trace, call: Invocation) -> Value:
    held, decides = _receiver(run, call), bool(call.option("decides"))
    _meet(run, call, steers=decides)
    _save(run, call, held.state, _entry(run, call, held, call.need("step")), held.series)
    return contents.holding(run.unknown(SHARED), PLAIN) if decides else NONE


@effect
def checkpointer_load(run: Trace, call: Invocation) -> Value:
    held, load, step = _receiver(run, call), run.number(), run.counter()
    step.taint, step.made_of = SHARED, PLAIN
    run.history.recipes[step.key], run.notes.reads[step.key] = (RESUMED, load), call.site
    path = _entry(run, call, held, step)
    files.touch(run, call, "read", path, tolerant=True)
    _meet(run, call, steers=True)
    _load(run, call, held.state, Load(run.at(call.site), load, Sink.GUARD, (), path, call.name, series=held.series))
    return step


@effect
def checkpointer_local(run: Trace, call: Invocation) -> Value:
    """A call that needs no other rank."""
    return contents.holding(run.unknown(), PLAIN)
