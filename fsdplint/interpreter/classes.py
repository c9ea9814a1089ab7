"""The project's classes: their bases, their members, and new instances."""

from __future__ import annotations

from collections.abc import Iterator

from fsdplint.interpreter import calls, contents, expressions, functions, hints, predicates, specs, statements
from fsdplint.interpreter.state import Frame, Run
from fsdplint.interpreter.values import (
    NONE,
    Arguments,
    Bound,
    Choice,
    Class,
    Const,
    External,
    Func,
    Obj,
    Proxy,
    Scope,
    Value,
    atoms,
    positional,
)
from fsdplint.syntax import ir
from fsdplint_rules.conditions import ALWAYS
from fsdplint_rules.places import Site

_TRANSPARENT = ("builtins.object", "abc.", "typing.", "torch.distributed.checkpoint.stateful.")


def lineage(run: Run, cls: Class) -> tuple[Class | External, ...]:
    if cls.lineage is None:
        cls.lineage = (cls,)
        run.frames.append(Frame(cls.scope))
        nodes = [base.value if isinstance(base, ir.Subscript) else base for base in cls.node.bases]
        bases = [atoms(expressions.evaluate(run, node))[-1] for node in nodes]
        run.frames.pop()
        found: list[Class | External] = [cls]
        for base in bases:
            if isinstance(base, Class):
                found += lineage(run, base)
                cls.opaque |= base.opaque
            elif isinstance(base, External):
                found.append(base)
                cls.opaque |= not (run.library.row(base.name) or base.name.startswith(_TRANSPARENT))
            else:
                cls.opaque = True
        # A shared base comes after all that derive from it.
        cls.lineage = tuple(reversed(dict.fromkeys(reversed(found))))
    return cls.lineage


def library_base(run: Run, cls: Class) -> External | None:
    known = [base for base in lineage(run, cls) if isinstance(base, External) and run.library.row(base.name)]
    return max(known, key=lambda base: len(run.library.lineage(base.name)), default=None)


def is_a(run: Run, cls: Class | External, kind: str) -> bool:
    base = library_base(run, cls) if isinstance(cls, Class) else cls
    return base is not None and kind in run.library.lineage(base.name)


def names(run: Run, cls: Class) -> tuple[str, ...]:
    return tuple(short_name(base) for base in lineage(run, cls))


def short_name(cls: Class | External) -> str:
    return cls.node.name if isinstance(cls, Class) else cls.name.rpartition(".")[2]


def members(run: Run, cls: Class) -> dict[str, Value]:
    if cls.members is None:
        cls.members = Scope(cls.scope.file, cls.scope, rebound=cls.scope.rebound)
        before, run.pc = run.pc, ALWAYS
        run.frames.append(Frame(cls.members, owner=cls))
        statements.body(run, cls.node.body)
        run.frames.pop()
        run.pc = before
        for member in cls.members.names.values():
            if isinstance(member, Class) and member.scope is cls.members:
                member.outer = cls
    return cls.members.names


def _initialize_outer(run: Run, nested: Class, name: str) -> None:
    """A base's `__init_subclass__` can tie a nested class to the one around it. It is run when that is asked for."""
    outer = nested.outer
    hook = find(run, outer, "__init_subclass__", outer) if outer else None
    if not isinstance(hook, Func):
        nested.outer = None
    elif outer and name in hook.scope.rebound and name in hook.function.words:
        nested.outer = None
        with run.apart(outer.scope):
            run.tolerant += 1  # what it raises would have ended the import
            functions.enter(run, hook, positional(Site(outer.scope.file), outer))


def find(run: Run, cls: Class, name: str, after: Class | None = None) -> Value | None:
    """A member that the project defines."""
    bases = lineage(run, cls)
    for base in bases[bases.index(after) + 1 :] if after in bases else bases:
        if isinstance(base, Class):
            if base.outer is not None:
                _initialize_outer(run, base, name)
            if run.library.user:
                dotted = f"{run.index.ask('dotted', base.scope.file)}.{base.node.name}.{name}"
                if dotted in run.library.user:
                    return External(dotted, dotted)
            if (found := members(run, base).get(name)) is not None:
                return found
    return None


def has_behaviour(run: Run, cls: Class) -> bool:
    """It is more than a holder of settings."""
    own = (members(run, base) for base in lineage(run, cls) if isinstance(base, Class))
    methods = (member.function for found in own for member in found.values() if isinstance(member, Func))
    names = [method.name for method in methods if not method.name.startswith("__") or method.name == "__call__"]
    return bool(names) and next(fields(run, cls), None) is None


def of(run: Run, value: Value) -> Value:
    if isinstance(value, Proxy):
        return External(value.kind)
    if isinstance(value, Obj) and value.built and (value.cls or value.kind):
        return value.cls or External(value.kind or "")
    return expressions.derived(run, "type", value)


def is_enum(run: Run, cls: Class) -> bool:
    return any(isinstance(base, External) and base.name.startswith("enum.") for base in lineage(run, cls))


def fields(run: Run, cls: Class) -> Iterator[tuple[Class, str, ir.Expr]]:
    """The annotated names of a class and its bases, as a dataclass orders them."""
    for base in reversed(lineage(run, cls)):
        for statement in base.node.body if isinstance(base, Class) else ():
            if isinstance(base, Class) and isinstance(statement, ir.Assign) and statement.annotation:
                target = statement.targets[0]
                if isinstance(target, ir.Name):
                    yield base, target.name, statement.annotation


def instantiate(run: Run, cls: Class, arguments: Arguments) -> Value:
    if is_enum(run, cls):
        return expressions.derived(run, cls.node.name, *arguments.all())
    instance = Obj(run.number(), cls.node.name, source=arguments.site, cls=cls, built=True, born=run.pc)
    if base := library_base(run, cls):
        instance.kind, instance.origin = base.name, base
        run.hooks.created(instance, cls)
    if cls.reach is None:
        cls.reach = 0
        for each in lineage(run, cls):
            cls.reach |= run.index.reach(each.scope.file, f"{each.node.name}.") if isinstance(each, Class) else 0
    initializer = find(run, cls, "__init__")
    if initializer is not None:
        calls.call(run, Bound(initializer, instance), arguments)
    elif base is not None:
        calls.initialize(run, instance, base, arguments)
    else:
        _fill_fields(run, instance, cls, arguments)
    return instance


def _fill_fields(run: Run, instance: Obj, cls: Class, arguments: Arguments) -> None:
    order = list(dict.fromkeys(name for _, name, _ in fields(run, cls)))
    instance.attrs.update((name, slot.value) for name, slot in zip(order, arguments.values, strict=False))
    instance.attrs.update((name, slot.value) for name, slot in arguments.keywords.items())
    if "NamedTuple" in names(run, cls):
        instance.attrs.update(
            {f"[{index}]": instance.attrs[name] for index, name in enumerate(order) if name in instance.attrs}
        )
    if arguments.more_keywords and not arguments.more_values:
        instance.made_of = arguments.unlisted | contents.of_all(arguments.all())
    if isinstance(finish := find(run, cls, "__post_init__"), Func):
        calls.call(run, Bound(finish, instance), Arguments(arguments.site))


def assume(run: Run, value: Obj, cls: Class | External) -> Value:
    """An object from outside is of this class, or of one derived from it."""
    base = library_base(run, cls) if isinstance(cls, Class) else cls
    if isinstance(cls, Class):
        if is_enum(run, cls):
            return value
        value.cls = cls
    row = run.library.row(base.name) if base else None
    if base is None or row is None:
        return value
    return run.hooks.assumed(value, base, row)


def _default_class(run: Run, cls: Class, name: str) -> Class | None:
    """The class in `field(default_factory=...)`. A parser of the command line changes its fields, not its class."""
    for statement in cls.node.body:
        if isinstance(statement, ir.Assign) and isinstance(statement.value, ir.Call):
            factory = dict(statement.value.keywords).get("default_factory")
            if factory is not None and statements.name_of(statement.targets[0]) == name:
                found = expressions.evaluate(run, factory)
                return found if isinstance(found, Class) else None
    return None


def default_of(run: Run, cls: Class, name: str) -> tuple[Const, Site] | None:
    """The constant that a field has unless it is given another."""
    for base in lineage(run, cls):
        for statement in base.node.body if isinstance(base, Class) else ():
            if isinstance(statement, ir.Assign) and statements.name_of(statement.targets[0]) == name:
                value = statement.value
                value = dict(value.keywords).get("default") if isinstance(value, ir.Call) else value
                if not isinstance(value, ir.Constant) or not isinstance(base, Class):
                    return None
                return Const(value.value), Site(base.scope.file, value.node)
    return None


def declared(run: Run, value: Obj, name: str, attribute: Obj) -> Value:
    """An attribute that was never seen written, with what the annotations of its class say."""
    for base, field, annotation in fields(run, value.cls) if value.cls else ():
        if field == name:
            members(run, base)
            run.frames.append(Frame(base.members or base.scope))
            known = hints.annotated(run, attribute, annotation)
            if isinstance(known, Obj) and known.cls and (usual := _default_class(run, base, name)):
                known.cls = usual if known.cls in lineage(run, usual) else known.cls
            run.frames.pop()
            held = specs.function_in(run, base, name) if not value.built and hints.is_callable(annotation) else None
            if held and hints.is_optional(annotation):
                return Choice(((predicates.truth(run, attribute), held), (ALWAYS, NONE)))
            return held or known
    return attribute
