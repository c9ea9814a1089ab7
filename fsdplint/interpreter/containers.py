"""Lists, tuples and dicts, and subscripts of anything."""

from __future__ import annotations

from collections.abc import Hashable

from fsdplint.interpreter import attributes, contents, escapes, expressions, limits, predicates, stdlib
from fsdplint.interpreter.history import PART, term_of
from fsdplint.interpreter.state import Run
from fsdplint.interpreter.values import (
    ANY_RANK,
    ELEMENT,
    ENTRY,
    FALSE,
    MAYBE_RANK,
    MISSING,
    NONE,
    TRUE,
    Arguments,
    Choice,
    Const,
    Dict,
    External,
    Flag,
    Mark,
    Native,
    Obj,
    Proxy,
    Seq,
    Slot,
    Value,
    atoms,
    pack,
    positional,
    sample,
    taint_of,
)
from fsdplint_rules.conditions import ALWAYS, Condition
from fsdplint_rules.places import Site

_DICT_METHODS = frozenset(("get", "pop", "items", "keys", "values", "update", "setdefault", "copy", "clear"))


def length(value: Value) -> int | None:
    return len(value.slots) if isinstance(value, Seq | Dict) and not value.open else None


def rounds(run: Run, source: Value, limit: int) -> list[Value]:
    """The values with which to walk a loop's body: each element of a short sequence, or else those that matter."""
    source = run.narrow(source)
    if isinstance(source, Choice):
        return _rounds_of_any(run, source, limit)
    if isinstance(source, Dict):
        held = [_key_value(key, slot) for key, slot in source.slots.items() if escapes.is_tracked(slot.value)]
        if held and len(source.slots) > limit:
            return held if limit > 1 else held[:4]
        source = _keys(source)
    if isinstance(source, Obj) and source.role and (known := run.hooks.elements(source)):
        source = Seq(list(map(Slot, known)))
        limit *= 2
    if isinstance(source, Obj) and source.cls and escapes.is_tracked(source):
        own = attributes.call_own(run, source, "__iter__", Arguments(Site(run.file)))
        source = own if isinstance(own, Seq) and own.slots else source
    if not isinstance(source, Seq):
        return [element(run, source)]
    values = [slot.value for slot in source.slots]
    if 0 < len(values) <= limit and not (source.open and isinstance(values[0], Const)):
        return values
    if not any(map(escapes.is_tracked, values)):
        return [_some_part(run, source)]
    # One that was left out would look as if it were never saved or restored. A limit of 1 asks only for a sample.
    kept = [value for value in values if escapes.is_tracked(value) or _is_from_library(value)]
    return kept if limit > 1 else kept[:2]


def _is_from_library(value: Value, depth: int = 2) -> bool:
    """Such as a gradient scaler, which is saved and loaded along with the models."""
    if isinstance(value, Obj):
        return bool(value.kind and value.built)
    return depth > 0 and any(_is_from_library(each, depth - 1) for each in escapes.inside(value))


def _rounds_of_any(run: Run, source: Choice, limit: int) -> list[Value]:
    """The first element of each alternative, then their later ones that matter."""
    later: list[Value] = []

    def first(option: Value) -> Value:
        head, *rest = rounds(run, option, limit) or [run.unknown()]
        later.extend(
            run.choose([(run.pc, each), (ALWAYS, MISSING)], ALWAYS) for each in rest if escapes.is_tracked(each)
        )
        return head

    return [run.each(source, first), *later[: limit - 1]]


def _some_part(run: Run, whole: Value) -> Obj:
    return contents.holding(run.history.made(run.unknown(taint_of(whole)), PART, whole), contents.of_part(whole))


def is_there(run: Run, element: Value) -> Condition:
    """When an element that was added under a condition, or a pair that holds one, exists."""
    parts = [slot.value for slot in element.slots] if isinstance(element, Seq) and element.kind == "tuple" else []
    there = ALWAYS
    for part in parts or [element]:
        if MISSING in atoms(part):
            there &= predicates.present(run, part)
    return there


def members(run: Run, value: Value) -> list[Value]:
    """Every element of an argument that takes one object or a list, each missing where it is not there."""
    found = []
    for when, option in run.split(value):
        items = [slot.value for slot in option.slots] if isinstance(option, Seq) else [option]
        found += [run.choose([(when, item), (ALWAYS, MISSING)]) for item in items]
    return found


def element(run: Run, source: Value) -> Value:
    """Any element of what is not a known sequence."""
    if isinstance(source, Obj) and (source.role or source.kind or source.cls) and (known := run.hooks.element(source)):
        return known
    if not isinstance(source, Obj):
        return _some_part(run, source)
    if "[]" not in source.attrs and isinstance(found := attributes.unknown(run, source, "[]"), Obj):
        found.taint |= 0 if source.kind == "builtins.range" or source.role else ELEMENT
    return source.attrs["[]"]


def _keys(mapping: Dict) -> Seq:
    return Seq([Slot(_key_value(key, slot)) for key, slot in mapping.slots.items()], mapping.open)


def _key_value(key: Hashable, slot: Slot) -> Value:
    return slot.key or Const(key if isinstance(key, str | int) else None)


def _slot_key(run: Run, key: Value) -> Hashable:
    return key.value if isinstance(key, Const) else ("unknown", predicates.key_of(run, key))


def unpack(run: Run, value: Value, index: int) -> Value:
    def item(option: Value) -> Value:
        if isinstance(option, Seq) and not option.open and -len(option.slots) <= index < len(option.slots):
            return option.slots[index].value
        if isinstance(option, Obj) and not (option.role and option.role.is_mapping):
            return (option.built and option.attrs.get(f"[{index}]")) or attributes.unknown(run, option, f"[{index}]")
        return _some_part(run, option)

    return run.each(value, item)


def read(run: Run, holder: Value, key: Value, site: Site, default: Value | None = None) -> Value:
    """`holder[key]`, or with a default, `holder.get(key, default)`."""
    key = run.narrow(key)
    if isinstance(key, Flag) and isinstance(holder, Seq | Dict):
        arms = (run.pc & key.condition, TRUE), (run.pc & ~key.condition, FALSE)
        return run.cases(arms, lambda index: _read(run, holder, index, site, default))
    return run.each(holder, lambda option: _read(run, option, key, site, default))


def _read(run: Run, holder: Value, key: Value, site: Site, default: Value | None) -> Value:
    if taint_of(key) & ANY_RANK and not escapes.is_tracked(holder) and not isinstance(holder, Dict):
        return contents.holding(run.unknown(MAYBE_RANK), contents.of_part(holder))  # this rank's share
    if isinstance(holder, Dict):
        return _entry(run, holder, key, site, default)
    if isinstance(holder, Seq):
        if holder.open:
            run.hooks.picked(holder, key)
        if isinstance(key, Obj) and key.name == "slice":
            return Seq(list(holder.slots), True, holder.kind, run.pc)
        if isinstance(key, Const) and isinstance(key.value, int) and not holder.open:
            return unpack(run, holder, key.value)
        return holder.slots[0].value if holder.open and len(holder.slots) == 1 else _any_of(run, holder)
    if isinstance(holder, External) and holder.name == "os.environ":
        return stdlib.variable(run, key)
    if isinstance(holder, Proxy):
        return read(run, holder.inner, key, site)
    if not isinstance(holder, Obj):
        return holder if isinstance(holder, External) else expressions.derived(run, "[]", holder, key)
    if ENTRY in holder.attrs:
        return holder.attrs[ENTRY]
    if holder.role and (known := run.hooks.item(holder, key, site, default is None)):
        return known
    if (own := attributes.call_own(run, holder, "__getitem__", positional(site, key))) is not None:
        return own
    if isinstance(key, Const) and key.value is not None:
        # `config["x"]` and `config.x` are one value.
        name = key.value if isinstance(key.value, str) else f"[{key.value!r}]"
        return holder.attrs.get(name) or attributes.unknown(run, holder, name)
    if key is holder.attrs.get("[]"):
        return expressions.derived(run, "[]", holder, key)  # it iterates over its keys
    return element(run, holder)


def _any_of(run: Run, sequence: Seq) -> Value:
    for slot in sequence.slots:
        escapes.escape(run, slot.value, None, reshapes=False)
    return _some_part(run, sequence)


def _entry(run: Run, mapping: Dict, key: Value, site: Site, default: Value | None) -> Value:
    slot = mapping.slots.get(_slot_key(run, key))
    if mapping.role is not None:
        return run.hooks.entry(mapping, key, slot, site)
    if slot is None:
        if default is not None and not mapping.open and isinstance(key, Const):
            return default
        if not isinstance(key, Const) and 0 < len(mapping.slots) <= 6:
            # A table of alternatives, as in `OPTIMIZERS[name]`.
            options = [
                (predicates.compare(run, "==", key, _key_value(k, s)), s.value) for k, s in mapping.slots.items()
            ]
            return run.choose(options if default is None else [*options, (ALWAYS, default)])
        return expressions.derived(run, "[]", mapping, key)
    value, slot.reused = slot.value, True
    if run.loops and isinstance(value, Const) and type(value.value) in (int, float):
        return expressions.derived(run, "[]", mapping, key)  # a counter, in a later round
    if isinstance(value, Choice) and default is None and not run.lenient:
        # To read an entry that is not there raises, so those paths tell nothing.
        return run.choose([(when, option) for when, option in value.options if option is not MISSING])
    if isinstance(value, Choice):
        return run.choose([(w, (default or run.unknown()) if v is MISSING else v) for w, v in value.options])
    return (default or run.unknown()) if value is MISSING else value


def write(run: Run, holder: Value, key: Value, value: Value, site: Site | None) -> None:
    key = run.narrow(key)
    run.each(holder, lambda option: _write(run, option, key, value, site))


def _write(run: Run, holder: Value, key: Value, value: Value, site: Site | None) -> Value:
    if isinstance(holder, Dict):
        name = _slot_key(run, key)
        _forget_listed(run, holder, key, site)
        old = holder.slots.get(name)
        holder.open |= not isinstance(key, Const) or len(holder.slots) >= 4 * limits.SLOTS
        stored = run.store(old.value if old else MISSING, value, holder.born)
        holder.slots[name] = Slot(stored, site, None if isinstance(key, Const) else key)
        if holder.owner and isinstance(name, str) and value is not MISSING:
            attributes.write(run, holder.owner, name, value, site or Site(run.file))
    elif isinstance(holder, Seq) and isinstance(key, Const) and isinstance(key.value, int):
        if 0 <= key.value < len(holder.slots):
            holder.slots[key.value] = Slot(run.store(holder.slots[key.value].value, value, holder.born), site)
    elif isinstance(holder, Obj) and holder.role and run.hooks.item_written(holder, key, value, site):
        pass
    elif isinstance(holder, Obj) and isinstance(key, Const) and site is not None:
        if attributes.call_own(run, holder, "__setitem__", positional(site, key, value)) is None:
            attributes.write(run, holder, key.value if isinstance(key.value, str) else f"[{key.value!r}]", value, site)
            escapes.escape(run, value, site, reshapes=False, active=not holder.built)
    else:
        escapes.escape(run, value, site, reshapes=False)
        if isinstance(holder, Obj) and Mark.UNSEEN not in contents.of_part(holder):
            contents.add(holder, contents.of(value))
        else:
            run.hooks.handed(value, site)
    return NONE


def _forget_listed(run: Run, mapping: Dict, key: Value, site: Site | None) -> None:
    """A loop over a long list of keys is walked once, and writes them all."""
    match run.history.recipe(term_of(key)):
        case (how, Seq() as keys) if how == PART:
            for slot in keys.slots:
                if isinstance(slot.value, Const) and _slot_key(run, slot.value) in mapping.slots:
                    _write(run, mapping, slot.value, run.unknown(), site)


def pop(run: Run, holder: Value, key: Value, default: Value | None, site: Site) -> Value:
    value = read(run, holder, key, site, default)
    for _, option in run.split(holder):
        if isinstance(option, Dict) and (not isinstance(key, Const) or key.value in option.slots):
            write(run, option, key, MISSING, site)
    return value


def update(run: Run, mapping: Dict, other: Value) -> None:
    def merge(option: Value) -> Value:
        if isinstance(option, Dict):
            for key, slot in list(option.slots.items()):
                _write(run, mapping, _key_value(key, slot), slot.value, slot.site)
        elif isinstance(option, Obj) and option.role and (pair := run.hooks.any_entry(option)):
            _write(run, mapping, *pair, None)
        else:
            escapes.escape(run, option, None, reshapes=False)
            if not isinstance(option, Const):
                _write(run, mapping, _some_part(run, option), _some_part(run, option), None)
        mapping.open |= not isinstance(option, Dict) or option.open
        return NONE

    run.each(other, merge)


def append(run: Run, sequence: Seq, slot: Slot) -> None:
    sequence.open |= bool(run.loops) or len(sequence.slots) >= limits.SLOTS
    if len(sequence.slots) < limits.SLOTS:
        value = slot.value if run.loops else run.store(MISSING, slot.value, sequence.born)
        sequence.slots.append(Slot(value, slot.site))


def extend(run: Run, sequence: Seq, other: Value) -> None:
    other = run.narrow(other)
    for slot in list(other.slots) if isinstance(other, Seq) else [Slot(rounds(run, other, 1)[0])]:
        append(run, sequence, slot)
    sequence.open |= not isinstance(other, Seq) or other.open


def attribute(run: Run, holder: Seq | Dict | Obj, name: str, site: Site) -> Value:
    if isinstance(holder, Seq):
        return Native(lambda arguments: _list_method(run, holder, name, arguments))
    if name in _DICT_METHODS:
        return Native(lambda arguments: _dict_method(run, holder, name, arguments))
    return read(run, holder, Const(name), site)


def _list_method(run: Run, sequence: Seq, name: str, arguments: Arguments) -> Value:
    if name in ("append", "add", "insert", "appendleft") and arguments.values:
        append(run, sequence, arguments.values[-1])
    elif name in ("extend", "update") and arguments.values:
        extend(run, sequence, arguments.values[0].value)
    elif name in ("pop", "popleft"):
        sequence.open = True
        end = 0 if arguments.values or name == "popleft" else -1
        run.hooks.picked(sequence, Const(end))
        return sequence.slots[end].value if sequence.slots else run.unknown()
    elif name == "copy":
        return Seq(list(sequence.slots), sequence.open, sequence.kind, run.pc)
    else:
        if name == "sort":
            run.hooks.ordered(sequence, arguments)
        sequence.open |= name in ("remove", "clear", "sort", "reverse")
    return run.unknown()


def _dict_method(run: Run, mapping: Dict | Obj, name: str, arguments: Arguments) -> Value:
    first, second = [*(slot.value for slot in arguments.values), None, None][:2]
    if name == "get":
        return read(run, mapping, first, arguments.site, second or NONE) if first else run.unknown()
    if not isinstance(mapping, Dict):
        entry = mapping.attrs.get(ENTRY) or run.unknown()
        return sample(pack(element(run, mapping), entry) if name == "items" else entry)
    if name == "pop" and first:
        return pop(run, mapping, first, second, arguments.site)
    if name == "setdefault" and first:
        if _slot_key(run, first) not in mapping.slots:
            write(run, mapping, first, second or NONE, arguments.values[-1].site)
        return read(run, mapping, first, arguments.site)
    if name == "update":
        update(run, mapping, Dict(dict(arguments.keywords.items())))
        update(run, mapping, first or Dict({}))
        return NONE
    if name == "copy":
        return Dict(dict(mapping.slots), mapping.open, run.pc, mapping.role)
    if name == "keys":
        return _keys(mapping)
    if mapping.role is not None:
        escapes.escape(run, mapping, arguments.site, reshapes=False)
    pairs = [(_key_value(key, slot), slot) for key, slot in mapping.slots.items()]
    if mapping.open and not pairs:
        return sample(run.unknown())
    return Seq([Slot(pack(key, s.value) if name == "items" else s.value, s.site) for key, s in pairs], mapping.open)
