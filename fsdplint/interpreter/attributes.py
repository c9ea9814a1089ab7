"""Reads and writes attributes."""

from __future__ import annotations

from fsdplint.interpreter import calls, classes, containers, contents, decorators, hints, imports, strings
from fsdplint.interpreter.history import INITIALLY
from fsdplint.interpreter.state import Run
from fsdplint.interpreter.values import (
    ENTRY,
    MAYBE_RANK,
    MISSING,
    NONE,
    PLAIN,
    Arguments,
    Bound,
    Choice,
    Class,
    Const,
    Context,
    Dict,
    External,
    Func,
    Imported,
    Mark,
    Member,
    ModuleRef,
    Native,
    Obj,
    Proxy,
    RankNumber,
    Seq,
    Slot,
    Super,
    Text,
    Value,
    atoms,
)
from fsdplint_rules import heuristics
from fsdplint_rules.conditions import ALWAYS, any_of
from fsdplint_rules.library import Row
from fsdplint_rules.places import Site

_VIEWS = ("items", "values")
_PROPERTIES = frozenset(("property", "cached_property"))


def read(run: Run, holder: Value, name: str, site: Site) -> Value:
    if isinstance(holder, Choice):
        # Reading from None raises, so those paths tell nothing.
        options = [(when, option) for when, option in run.split(holder) if not _is_none(option)]
        found = run.cases(options, lambda option: _read(run, option, name, site))
        if not all(isinstance(option, Member | Bound | Native) for option in atoms(found)):
            return found
        return run.choose([(any_of(when for when, _ in options), found), (ALWAYS, MISSING)])
    return _read(run, run.narrow(holder), name, site)


def _is_none(value: Value) -> bool:
    return isinstance(value, Const) and value.value is None


def _read(run: Run, holder: Value, name: str, site: Site) -> Value:
    if name == "__class__":
        return classes.of(run, holder)
    match holder:
        case External() if name == "__name__":
            return Const(classes.short_name(holder))
        case Obj() if name == "__dict__" and holder.cls is not None and holder.role is None:
            return instance_dict(run, holder)
        case Obj():
            return _of_object(run, holder, name, site)
        case ModuleRef() | External():
            return imports.member(run, holder, name, site)
        case Proxy():
            return run.hooks.attribute(holder, name, site) or run.unknown(name=name)
        case Seq() | Dict():
            return containers.attribute(run, holder, name, site)
        case Text() | Const():
            return strings.attribute(run, holder, name, site)
        case RankNumber():
            return strings.attribute(run, strings.text_of(run, holder), name, site)
        case Class():
            return _of_class(run, holder, name, site)
        case Func() if not holder.raw and isinstance(made := decorators.decorated(run, holder), Obj):
            return read(run, made, name, site)
        case Context() if name in ("__enter__", "enter_context"):
            return _entered_by_hand(run, holder, name, site)
        case Super():
            return _of_super(run, holder, name, site)
    return run.unknown(name=name)


def instance_dict(run: Run, value: Value) -> Dict:
    owner = value if isinstance(value, Obj) else None
    known = owner.attrs if owner and owner.built else {}
    return Dict({name: Slot(item) for name, item in known.items()}, True, run.pc, owner=owner)


def _entered_by_hand(run: Run, manager: Context, name: str, site: Site) -> Value:
    """Where it is left is not followed, so it holds from here on."""
    values: list[Value] = []
    if name == "enter_context":
        manager.around(values.append)
        return read(run, values[0], name, site) if values else run.unknown()

    def enter(_: Arguments) -> Value:
        manager.enter() if manager.enter else manager.around(values.append)
        return run.unknown()

    return Native(enter)


def _of_object(run: Run, holder: Obj, name: str, site: Site) -> Value:
    found = holder.attrs.get(name)
    if found is NONE and run.loops and run.hooks.may_be_set_later(holder, name):
        found = holder.attrs[name] = Choice(((run.tests.new(), run.unknown()), (ALWAYS, NONE)))
    if found is not None:
        return found
    if holder.cls is not None and (member := classes.find(run, holder.cls, name)) is not None:
        if isinstance(member, Func):
            run.hooks.overridden(holder, name, site)
        if isinstance(member, Func) or not _is_field_default(run, holder, name, member):
            return bind(run, member, holder, site)
    elif (known := run.hooks.attribute(holder, name, site)) is not None:
        return known
    elif (name == "get" and holder.role is None and holder.cls is None) or (name in _VIEWS and ENTRY in holder.attrs):
        return containers.attribute(run, holder, name, site)
    row = run.library.member(holder.kind, name) if holder.kind else None
    if row is None and (name.endswith("state_dict") or not (holder.built and holder.kind and not holder.cls)):
        row = run.library.anywhere.get(name)
    if row is not None:
        return library_member(run, row, holder, site)
    return unknown(run, holder, name)


def _is_field_default(run: Run, holder: Obj, name: str, member: Value) -> bool:
    """A class's constant is only a default: configs and the command line override it."""
    if holder.cls is None or (holder.built and holder.kind):
        return False
    declared = (annotation for _, field, annotation in classes.fields(run, holder.cls) if field == name)
    annotated = any(not (isinstance(member, Class) and hints.is_class_variable(each)) for each in declared)
    if annotated or isinstance(member, External | Class | Imported):
        return annotated
    return not holder.built or name in holder.cls.scope.rebound or not classes.has_behaviour(run, holder.cls)


def library_member(run: Run, row: Row, receiver: Value, site: Site) -> Value:
    return calls.read_attribute(run, row, receiver, site) if row.attribute else Member(row, receiver)


def unknown(run: Run, holder: Obj, name: str) -> Value:
    """An attribute that was not seen written. It is the same value each time."""
    if holder.kind == "argparse.Namespace" and hints.name_taint(name) and not heuristics.names_a_rank(name):
        # Every rank gets the same command line.
        return holder.attrs.setdefault(name, Obj(run.key((holder.key, name)), owner=holder))
    taint = holder.taint | hints.name_taint(name)
    made_of = PLAIN if holder.kind == "argparse.Namespace" else contents.of_part(holder)
    if name in ("shape", "dtype", "device", "ndim", "size", "dim", "numel", "is_cuda"):
        taint, made_of = 0, PLAIN
    elif name == "device_ids" or (name == "index" and holder.name == "device"):
        taint |= MAYBE_RANK  # each rank has its own device
    found = Obj(run.key((holder.key, name)), name, taint, holder.source if taint else None, owner=holder)
    found.made_of = made_of
    known = hints.guessed(run, classes.declared(run, holder, name, found), name)
    holder.attrs[name] = known
    return known


def bind(run: Run, member: Value, receiver: Value, site: Site) -> Value:
    if isinstance(member, Imported):
        return imports.resolve(run, member)
    if isinstance(member, External) and (row := run.library.user.get(member.name)):
        return library_member(run, row, receiver, site)
    if not isinstance(member, Func) or member.owner is None:
        return member
    words = member.function.words
    if "staticmethod" in words:
        return member
    if "classmethod" in words:
        return Bound(member, (receiver.cls if isinstance(receiver, Obj) else None) or receiver)
    if isinstance(receiver, Class):
        return member
    if not words.isdisjoint(_PROPERTIES) and member.function.code().decorators:
        return calls.call(run, Bound(member, receiver), Arguments(site))
    return Bound(member, receiver)


def _of_class(run: Run, cls: Class, name: str, site: Site) -> Value:
    member = classes.find(run, cls, name)
    if member is not None:
        if classes.is_enum(run, cls) and not isinstance(member, Func):
            return External(f"{cls.node.name}.{name}")
        return bind(run, member, cls, site)
    if name == "__name__":
        return Const(cls.node.name)
    if name == "__dict__":
        return Dict({key: Slot(value) for key, value in classes.members(run, cls).items()}, True, run.pc)
    if isinstance(made := decorators.of_class(run, cls), Obj):
        return read(run, made, name, site)
    base = classes.library_base(run, cls)
    if base is not None and name == "__init__":
        return External(f"{base.name}.__init__")
    row = run.library.member(base.name, name) if base else None
    return Member(row, cls) if row and not row.attribute else Obj(run.key((cls, name)), name)


def _of_super(run: Run, holder: Super, name: str, site: Site) -> Value:
    receiver = holder.receiver
    cls = (receiver.cls if isinstance(receiver, Obj) else None) or holder.after
    if (member := classes.find(run, cls, name, holder.after)) is not None:
        return bind(run, member, receiver, site)
    base = classes.library_base(run, cls)
    if base is not None and name == "__init__" and isinstance(receiver, Obj):
        return Native(lambda arguments: calls.initialize(run, receiver, base, arguments))
    row = run.library.member(base.name, name) if base else None
    return library_member(run, row, receiver, site) if row else run.unknown(name=name)


def call_own(run: Run, holder: Value, name: str, arguments: Arguments) -> Value | None:
    """Call a method, if the project defines it for this object."""
    member = classes.find(run, holder.cls, name) if isinstance(holder, Obj) and holder.cls else None
    return calls.call(run, bind(run, member, holder, arguments.site), arguments) if isinstance(member, Func) else None


def write(run: Run, holder: Value, name: str, value: Value, site: Site) -> None:
    run.each(holder, lambda option: _write(run, option, name, value, site))


def _write(run: Run, holder: Value, name: str, value: Value, site: Site) -> Value:
    if isinstance(holder, Proxy):
        write(run, holder.inner, name, value, site)
    elif isinstance(holder, Dict):
        containers.write(run, holder, Const(name), value, site)
    elif isinstance(holder, Class) and isinstance(value, Class):
        classes.members(run, holder)[name] = value
    elif isinstance(holder, ModuleRef) and (file := run.index.ask("file", holder.path)) not in ("", "-"):
        scope = imports.scope_of(run, file)
        scope.names[name] = run.store(imports.top_name(run, scope, name), value, ALWAYS)
    elif isinstance(holder, Obj):
        if holder.role:
            run.hooks.written(holder, name, value, site)
        elif holder.cls is None and Mark.UNSEEN in contents.of(holder):
            run.hooks.handed(value, site)
        elif holder.cls is None:
            contents.add(holder, contents.of(value))
        old = holder.attrs.get(name)
        if old is None and not holder.built and run.pc is not holder.born and holder.cls is None:
            old = unknown(run, holder, name)
        elif old is None and holder.cls and run.pc is not holder.born:
            old = default if isinstance(default := classes.find(run, holder.cls, name), Const) else None
        holder.attrs[name] = run.store(old, _lasting(run, name, value), holder.born)
    return NONE


def _lasting(run: Run, name: str, value: Value) -> Value:
    """A constant that other methods overwrite may have changed by the time a loop or an unseen caller reads it."""
    frame = run.frame
    if not isinstance(value, Const) or value is MISSING or name not in frame.scope.rebound:
        return value
    if isinstance(value.value, int | float) and not isinstance(value.value, bool):
        is_rank = hints.name_taint(name) or name in run.library.guesses
        return value if is_rank else run.history.made(run.counter(name), INITIALLY, value)
    if not run.stand_in or frame.func is None or frame.func.function.name != "__init__":
        return value
    return Choice(((run.tests.new(), run.unknown(hints.name_taint(name), name)), (ALWAYS, value)))
