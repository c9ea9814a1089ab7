"""A config as a value, and the objects that its nodes build.

A config decides which class a node builds. The command line can override any scalar, so those stay undecided.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from fsdplint.configs import hydra
from fsdplint.configs.options import child, constant
from fsdplint.interpreter import attributes, calls, classes, containers, imports, limits, predicates
from fsdplint.interpreter.values import (
    NONE,
    NUMBER,
    PLAIN,
    Arguments,
    Class,
    Const,
    Contents,
    Dict,
    External,
    Func,
    Imported,
    Native,
    Obj,
    Partial,
    Seq,
    Slot,
    Value,
    atoms,
)
from fsdplint.syntax import ir
from fsdplint.training import modules
from fsdplint.training.handled import Handled
from fsdplint.training.objects import Plan, Runner
from fsdplint.training.trace import Trace
from fsdplint_rules import heuristics
from fsdplint_rules.facts import Option
from fsdplint_rules.places import Site

Variants = tuple[Option, ...]


@dataclass(slots=True, eq=False)
class Node(Handled):
    """A mapping in a config, with a class named in it or below it."""

    variants: Variants  # as each of the script's configs has it
    fixed: bool = False  # the code names the file, so no command chooses another
    tracked = False
    is_data = True

    def contents(self) -> Contents:
        return PLAIN

    def attribute(self, run: Trace, holder: Obj, name: str, site: Site) -> Value | None:
        if name in ("get", "pop"):
            return containers.attribute(run, holder, "get", site)
        if name == "copy":
            return Native(lambda _: holder)
        if name in ("items", "keys", "values"):
            return containers.attribute(run, self.entries(run, holder, site), name, site)
        return self.item(run, holder, Const(name), site)

    def item(self, run: Trace, holder: Obj, key: Value, site: Site) -> Value | None:
        name = key.value if isinstance(key, Const) else None
        if not isinstance(name, str) or name in holder.attrs:
            return None
        if name in hydra.TARGET_KEYS and any(hydra.target(node, (name,)) for node in self.variants):
            return each_class(run, holder.key, self.variants, (name,), lambda target, _: Const(target))
        if name in hydra.ARGUMENT_KEYS and any(map(hydra.target, self.variants)):
            # `**config["params"]`, in an `instantiate` that the project wrote itself.
            def given(target: str, variants: Variants) -> Value:
                inner = value_of(run, run.key((holder.key, target)), name, _below(variants, name), holder.kind)
                return inner.role.entries(run, inner, site) if isinstance(inner.role, Node) else inner

            return each_class(run, holder.key, self.variants, hydra.TARGET_KEYS, given)
        below, identity = _below(self.variants, name), run.key((holder.key, name))
        if below and all(type(constant(node)) is int for node in below):
            number = attributes.unknown(run, holder, name)
            if isinstance(number, Obj) and not number.taint:
                number.kind = NUMBER  # an override changes its value, not its type
            return number
        if not any(map(hydra.names_class, below)):
            return None
        found: Value
        if elements := _elements(below):
            values = [
                value_of(run, run.key((identity, n)), name, group, holder.kind) for n, group in enumerate(elements)
            ]
            found = Seq(list(map(Slot, values)), open=True)
        else:
            found = value_of(run, identity, name, below, holder.kind, self.fixed)
            found.owner = holder
        holder.attrs[name] = found
        return found

    def entries(self, run: Trace, holder: Obj, site: Site) -> Dict:
        keys = dict.fromkeys(option.key for node in self.variants for option in node.children or ())
        return Dict({key: Slot(containers.read(run, holder, Const(key), site)) for key in keys}, True, run.pc)


@dataclass(slots=True, eq=False)
class ClassNode(Node):
    """One that names a class itself, so that a function which gets it may build that."""

    tracked = True


def value_of(run: Trace, key: int, name: str, variants: Variants, kind: str | None, fixed: bool = False) -> Obj:
    """A config, or a mapping in one. Without a class in it, it decides nothing and is an unknown value."""
    variants = tuple(node for node in variants if node.children is not None and hydra.names_class(node))
    role = ClassNode if any(map(hydra.target, variants)) else Node
    return Obj(key, name, kind=kind, role=role(variants, fixed) if variants else None, made_of=PLAIN)


def _below(variants: Variants, key: str) -> Variants:
    return tuple(found for node in variants if (found := child(node, key)))


def _elements(lists: Variants) -> list[Variants]:
    """The mappings in these lists, grouped by the class that they name."""
    groups: dict[str, list[Option]] = {}
    for node in lists:
        for item in node.value if isinstance(node.value, tuple) else ():
            if isinstance(item, Option):
                groups.setdefault(hydra.target(item), []).append(item)
    return list(map(tuple, groups.values()))


def each_class(
    run: Trace, identity: object, variants: Variants, keys: Sequence[str], action: Callable[[str, Variants], Value]
) -> Value:
    """Act once for each class that a node may name. One node names the same class wherever it is read."""
    counts = Counter(filter(None, (hydra.target(node, keys) for node in variants)))
    limit = limits.CLASSES if heuristics.COMMONEST_CLASSES(len(counts) > limits.CLASSES) else None
    products: dict[str, str] = {}
    for target, _ in counts.most_common(limit):
        products.setdefault(_product(run, target) if len(counts) > 1 else target, target)
    targets = list(products.values())
    cases, rest = [], run.pc
    for target in targets:
        when = rest if target == targets[-1] else rest & run.tests.new(("class", identity, target))
        cases.append((when, target))
        rest &= ~when
    return run.cases(cases, lambda name: action(name, tuple(n for n in variants if hydra.target(n, keys) == name)))


def _product(run: Trace, target: str) -> str:
    """The class that a target builds, which for a function is the one that it is declared to return."""
    callee = imports.resolve(run, Imported(target, Site(run.file)))
    returns = callee.function.code().returns if isinstance(callee, Func) else None
    return returns.name if isinstance(returns, ir.Name) and heuristics.ONE_BUILDER_FOR_A_CLASS() else target


@dataclass(frozen=True)
class Builder:
    """Builds what nodes name, as Hydra's `instantiate` does."""

    run: Trace
    keys: tuple[str, ...]  # those that name a class

    def build(self, variants: Variants, arguments: Arguments, holder: Obj | None = None) -> Value:
        """`holder` is the node as the program sees it, with what the program has written into it."""

        def one(target: str, alike: Variants) -> Value:
            return self.call(self._resolved(target, alike[0]), alike, arguments, holder)

        identity = holder.key if holder else id(variants[0])
        return each_class(self.run, identity, variants, self.keys, one)

    def call(self, callee: Value, variants: Variants, arguments: Arguments, holder: Obj | None = None) -> Value:
        run, site = self.run, arguments.site
        written: dict[str, list[Option]] = {}
        for option in (option for node in variants for option in hydra.arguments(node)):
            written.setdefault(option.key, []).append(option)
        literal = _is_library_class(run, callee)
        recursive = self._switch("_recursive_", variants, arguments) is not False
        slots = {key: slot for key, slot in arguments.keywords.items() if key not in hydra.SWITCHES}
        for key, options in written.items():
            if key not in slots:
                seen = containers.read(run, holder, Const(key), site) if holder else None
                everywhere = literal and len(options) == len(variants)
                value = self._argument(tuple(options), seen, site, everywhere) if recursive else seen
                slots[key] = Slot(value or run.unknown(name=key), options[0].value_site or options[0].key_site)
        more_values = arguments.more_values or bool(_below(variants, "_args_"))
        more_keywords = arguments.more_keywords or not all(node.complete for node in variants)
        given = Arguments(site, arguments.values, slots, more_values, more_keywords)
        return (
            Partial(callee, given) if self._switch("_partial_", variants, arguments) else calls.call(run, callee, given)
        )

    def _switch(self, name: str, variants: Variants, arguments: Arguments) -> object:
        if slot := arguments.keywords.get(name):
            return predicates.decided(self.run, slot.value)
        return next(map(constant, _below(variants, name)), None)

    def _resolved(self, target: str, node: Option) -> Value:
        """The class is found as an import in the script would find it."""
        run = self.run
        if target.startswith("__main__."):
            return imports.lookup(run, target.partition(".")[2], imports.scope_of(run, run.file))
        callee = imports.resolve(run, Imported(target, Site(run.file)))
        named = next(filter(None, (child(node, key) for key in self.keys)))
        return replace(callee, site=named.value_site) if isinstance(callee, External) else callee

    def _argument(self, variants: Variants, seen: Value | None, site: Site, literal: bool) -> Value | None:
        run, first = self.run, variants[0]
        if seen is not None and not isinstance(seen, Obj | Seq):
            return seen  # the program has set it
        if any(hydra.target(node, self.keys) for node in variants):
            holder = seen if isinstance(seen, Obj) and isinstance(seen.role, Node) else None
            return self.build(variants, Arguments(first.key_site or site), holder)
        if any(map(hydra.names_class, variants)) or (literal and len(variants) == 1):
            if first.children is not None:
                keys = dict.fromkeys(option.key for node in variants for option in node.children or ())
                values = {key: self._argument(_below(variants, key), None, site, literal) for key in keys}
                return Dict({key: Slot(value or run.unknown()) for key, value in values.items()}, not first.complete)
            if isinstance(first.value, tuple):
                items = [(item if isinstance(item, Option) else Option("", item),) for item in first.value]
                groups = items if len(variants) == 1 else _elements(variants)
                elements = (self._argument(group, None, site, literal) or run.unknown() for group in groups)
                return Seq(list(map(Slot, elements)), open=len(variants) > 1)
        agreed = all(node.known and node.children is None and node.value == first.value for node in variants)
        if isinstance(first.value, str | int | float | None) and "${" not in str(first.value):
            return Const(first.value) if heuristics.LIBRARY_SETTINGS_AS_WRITTEN(literal and agreed) else seen
        return seen


def _is_library_class(run: Trace, callee: Value) -> bool:
    """Or a subclass of one that is not a model, such as a Trainer or a callback."""
    if isinstance(callee, Class):
        return classes.library_base(run, callee) is not None and not classes.is_a(run, callee, modules.MODULE)
    return isinstance(callee, External)


def supposing(run: Trace, assumption: str | None, action: Callable[[], Value]) -> Value:
    """Build from a config that may not be the one in use. What the result does later rests on that too."""
    if assumption is None:
        return action()

    def supposed(action: Callable[[], Value]) -> Value:
        with run.supposing(assumption):
            return action()

    def method(bound: Value) -> Value:
        return Native(lambda arguments: supposed(lambda: calls.call(run, bound, arguments)))

    result = supposed(action)
    for built in (option for option in atoms(result) if isinstance(option, Obj)):
        for plan in atoms(built.role.plan if isinstance(built.role, Runner) else NONE):
            if isinstance(plan, Plan):
                plan.launch = replace(plan.launch, assumption=assumption)
        for name, member in _methods(run, built.cls if built.role is None else None).items():
            built.attrs.setdefault(name, method(attributes.bind(run, member, built, Site(run.file))))
    return result


def _methods(run: Trace, cls: Class | None) -> dict[str, Func]:
    bases = [base for base in reversed(classes.lineage(run, cls)) if isinstance(base, Class)] if cls else []
    members = {name: member for base in bases for name, member in classes.members(run, base).items()}
    return {name: m for name, m in members.items() if isinstance(m, Func) and not m.function.code().decorators}
