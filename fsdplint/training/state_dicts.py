"""What a program does with a state dict, or with what a load returned."""

from __future__ import annotations

from dataclasses import replace

from fsdplint.interpreter import contents, escapes
from fsdplint.interpreter.values import (
    NONE,
    PLAIN,
    Arguments,
    Const,
    Native,
    Obj,
    Seq,
    Slot,
    Value,
    atoms,
    pack,
    sample,
)
from fsdplint.training import modules
from fsdplint.training.objects import Loaded, StateDict, Weights, Wrapped
from fsdplint.training.trace import Trace
from fsdplint_rules.conditions import NEVER
from fsdplint_rules.facts import Collective, How, KeyRead, Layout, Model, Snapshot, State, Use
from fsdplint_rules.places import Site

_VALUES = ("tensor", "entry")
_SAME_TENSOR = ("detach", "contiguous", "data")
_MOVED_TENSOR = ("cpu", "to", "float", "half", "bfloat16", "cuda")


def take(run: Trace, state: State) -> Obj:
    run.emit(Snapshot(state.taken or run.at(None), state))
    return Obj(run.number(), role=StateDict(state), built=True, born=run.pc)


def _inside(run: Trace, holder: Value) -> Obj:
    return contents.holding(run.unknown(), contents.of(holder))


def _part(run: Trace, holder: Obj, part: str) -> Value:
    if not isinstance(holder.role, StateDict):
        return contents.holding(run.unknown(), PLAIN) if part == "key" else _inside(run, holder)
    return holder.attrs.setdefault(part, Obj(run.number(), role=StateDict(holder.role.state, part)))


def any_key(run: Trace, holder: Obj) -> Value:
    escapes.escape(run, holder, None, reshapes=False, active=isinstance(holder.role, Loaded))
    return _part(run, holder, "key")


def any_tensor(run: Trace, holder: Obj) -> Value:
    of_model = isinstance(holder.role, StateDict) and isinstance(holder.role.state.owner, Model | None)
    return _part(run, holder, "tensor" if of_model else "entry")


def _key(key: Value) -> str | int | None:
    return key.value if isinstance(key, Const) and isinstance(key.value, str | int) else None


def loaded_entry(run: Trace, loaded: Loaded, key: Value, site: Site, strict: bool = False) -> Obj:
    keys = (*loaded.keys, _key(key))
    tested = run.lenient or (loaded.load, keys[-1]) in run.notes.tested
    run.emit(KeyRead(run.at(site), loaded.load, keys, strict and not tested))
    found = Obj(run.key((loaded.load, keys)), str(keys[-1] or ""), role=Loaded(loaded.load, keys))
    run.notes.reads.setdefault(found.key, site)
    return found


def entry(run: Trace, holder: Obj, role: StateDict | Loaded, key: Value, site: Site, strict: bool) -> Value:
    if isinstance(role, Loaded):
        found = loaded_entry(run, role, key, site, strict)
        return holder.attrs.setdefault(("entry", key.value), found) if isinstance(key, Const) else found
    if role.loaded is not None:
        run.emit(KeyRead(run.at(site), role.loaded.load, (*role.loaded.keys, _key(key))))
    if strict and isinstance(key, Const) and not role.part and not run.lenient:
        run.emit(Use(run.at(site), role.state, How.INDEX, str(key.value)))
    return any_tensor(run, holder) if isinstance(role.state.owner, Model) and not role.part else _inside(run, holder)


def filled_entry(run: Trace, loaded: Loaded, key: Value, slot: Slot | None, site: Site) -> Value:
    """An entry of a dict that a load has filled. Live objects stay what they were."""
    fresh = loaded_entry(run, loaded, key, site)
    if slot is None:
        return fresh
    slot.reused = True

    def current(value: Value) -> Value:
        live = isinstance(value, Wrapped) or (isinstance(value, Obj) and (value.role or value.cls or value.kind))
        return value if live and not (isinstance(value, Obj) and isinstance(value.role, StateDict)) else fresh

    return run.each(slot.value, current)


def entry_written(run: Trace, holder: Obj, key: Value, value: Value, site: Site | None) -> None:
    role = holder.role
    contents.add(holder, contents.of(value))
    if isinstance(role, StateDict) and not isinstance(key, Const):
        # A loop rewrites the entries in place.
        layouts = {
            v.role.state.layout if isinstance(v, Obj) and isinstance(v.role, StateDict) else None for v in atoms(value)
        }
        same_key = isinstance(key, Obj) and isinstance(key.role, StateDict)
        state = replace(role.state, live=None, prefix=role.state.prefix if same_key else None)
        role.state = replace(state, layout=layouts.pop() if len(layouts) == 1 else None)
    if isinstance(role, Loaded) and not isinstance(key, Const):
        rewritten(run, holder, site)
    escapes.escape(run, value, site, reshapes=False, active=not isinstance(role, StateDict) or isinstance(key, Const))


def rewritten(run: Trace, value: Value, site: Site | None) -> None:
    """Its keys are changed in place."""
    escapes.escape(run, value, site, reshapes=False)
    for option in atoms(value):
        if isinstance(option, Obj) and isinstance(option.role, StateDict):
            option.role.state = replace(option.role.state, prefix=None)
        elif isinstance(option, Obj) and isinstance(option.role, Loaded):
            option.made_of, option.role = contents.of(option), None


def renamed(run: Trace, value: Value) -> Value:
    """The same tensors under other keys."""
    if isinstance(value, Obj) and isinstance(value.role, StateDict):
        return Obj(run.number(), role=StateDict(replace(value.role.state, prefix=None)), built=True, born=run.pc)
    escapes.escape(run, value, None, reshapes=False)
    return _inside(run, value)


def rebuilt(run: Trace, key: Value, value: Value) -> Value | None:
    """The state that `{key: value for ...}` makes of another's entries."""

    def state_of(option: Value) -> Value:
        snap = option.role if isinstance(option, Obj) else None
        if not isinstance(snap, StateDict) or snap.part not in _VALUES:
            return NONE
        same_key = isinstance(key, Obj) and isinstance(key.role, StateDict)
        state = snap.state if same_key else replace(snap.state, prefix=None)
        return Obj(run.number(), role=StateDict(state), built=True, born=run.pc)

    options = atoms(run.narrow(value))
    roles = [option.role for option in options if isinstance(option, Obj) and isinstance(option.role, StateDict)]
    found = [role.state for role in roles if role.part in _VALUES]
    if not found:
        return None
    mixed = len({state.layout for state in found}) > 1 and len({state.id for state in found}) == 1
    if mixed or len(found) < len(options):
        # Some entries are converted, by a test that is not understood.
        state = replace(found[0], layout=None, live=None, prefix=None, empty_on=NEVER)
        return Obj(run.number(), role=StateDict(state), built=True, born=run.pc)
    return run.each(value, state_of)


def compared(run: Trace, left: Value, right: Value, site: Site) -> None:
    """Notes a state's keys being matched against the names from `named_parameters()`, and a test for a key."""
    for option in atoms(right):
        if isinstance(option, Obj) and isinstance(option.role, Loaded) and isinstance(left, Const):
            run.notes.tested.add((option.role.load, left.value))
    keys = [v.role for v in _elements(run, left, right) if isinstance(v.role, StateDict) and v.role.part not in _VALUES]
    names = [v.role for v in _elements(run, left, right) if isinstance(v.role, Weights) and v.role.named]
    for snap in keys if names else ():
        owner = snap.state.owner
        for when, segment in modules.segments(run, names[0].model) if isinstance(owner, Model) else ():
            if snap.state.prefix is not None and snap.state.source != "parameters":
                run.emit(Use(run.at(site, when), snap.state, How.FILTER, segment))


def _elements(run: Trace, *values: Value) -> list[Obj]:
    inner = [slot.value for v in values if isinstance(v, Seq) for slot in v.slots]
    return [option for value in (*values, *inner) for _, option in run.split(value) if isinstance(option, Obj)]


def attribute(run: Trace, holder: Obj, name: str, site: Site) -> Value | None:
    role = holder.role
    if isinstance(role, StateDict) and role.part:
        return _of_tensor(run, holder, role, name) if role.part in _VALUES else None
    if name in ("get", "pop"):
        return Native(lambda arguments: _lookup(run, holder, name, arguments))
    if name in ("items", "keys", "values"):
        return Native(lambda _: _listing(run, holder, name))
    if name == "copy":
        return Native(lambda _: holder)
    if name == "update":
        return Native(lambda arguments: _updated(run, holder, arguments))
    return None


def _lookup(run: Trace, holder: Obj, name: str, arguments: Arguments) -> Value:
    key = run.narrow(arguments.values[0].value) if arguments.values else Const(-1)
    assert isinstance(holder.role, StateDict | Loaded)
    return entry(run, holder, holder.role, key, arguments.site, name == "pop" and len(arguments.values) < 2)


def _listing(run: Trace, holder: Obj, name: str) -> Value:
    key = any_key(run, holder)
    known = isinstance(holder.role, StateDict) and holder.role.state.owner is not None
    tensor = any_tensor(run, holder) if known else _inside(run, holder)
    return sample(pack(key, tensor) if name == "items" else key if name == "keys" else tensor)


def _updated(run: Trace, holder: Obj, arguments: Arguments) -> Value:
    for value in arguments.all():
        escapes.escape(run, value, arguments.site, reshapes=False)
        contents.add(holder, contents.of(value))
    if isinstance(holder.role, StateDict):
        holder.role.state = replace(holder.role.state, prefix=None, live=None)
    return NONE


def _of_tensor(run: Trace, tensor: Obj, snap: StateDict, name: str) -> Value | None:
    def changed(state: State) -> Value:
        return Obj(run.number(), role=StateDict(state, snap.part), built=True)

    if name in _SAME_TENSOR:
        return tensor if name == "data" else Native(lambda _: tensor)
    if name in _MOVED_TENSOR:
        return Native(lambda _: changed(replace(snap.state, live=snap.state.live and None)))
    if name == "clone":
        return Native(lambda _: changed(replace(snap.state, live=False, copied=True)))
    if name == "to_local" and snap.state.layout is Layout.SHARDED:
        return Native(lambda _: changed(replace(snap.state, layout=Layout.FLAT)))
    if name != "full_tensor":
        return None

    def gather(arguments: Arguments) -> Value:
        run.emit(Collective(run.at(arguments.site), "full_tensor", "full_tensor"))
        return changed(replace(snap.state, layout=Layout.FULL, live=False))

    return Native(gather)


def copied(run: Trace, role: StateDict) -> Obj:
    state = replace(role.state, id=run.number(), live=False, copied=True)
    return Obj(run.number(), role=StateDict(state, role.part), built=True, born=run.pc)
