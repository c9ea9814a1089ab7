"""Answers `isinstance` and `hasattr`."""

from __future__ import annotations

from fsdplint.interpreter import classes, hints, predicates
from fsdplint.interpreter.state import Run
from fsdplint.interpreter.values import Class, Const, Dict, External, Obj, Seq, Text, Value
from fsdplint_rules.conditions import ALWAYS, NEVER, Condition
from fsdplint_rules.places import Site

MAPPINGS = ("dict", "Dict", "Mapping", "MutableMapping", "OrderedDict")


def is_instance(run: Run, value: Value, cls: Value, site: Site) -> Condition:
    cls = run.narrow(cls)
    answer = _decide(run, value, cls) if isinstance(cls, Class | External) else None
    if answer is not None:
        return answer
    name = classes.short_name(cls) if isinstance(cls, Class | External) else ""
    row = run.library.row(cls.name) if isinstance(cls, External) else None
    label = row.options.get("wrapper", name) if row else name
    recipe = ("isinstance", predicates.key_of(run, value), predicates.key_of(run, cls))
    fresh = recipe not in run.tests.by_recipe
    test = run.tests.new(recipe, name=label.removesuffix("1"))
    if fresh and row and isinstance(value, Obj):
        run.hooks.narrowed(value, row, test, site)
    return test


def _decide(run: Run, value: Value, cls: Class | External) -> Condition | None:
    name = classes.short_name(cls)
    row = run.library.row(cls.name) if isinstance(cls, External) else None
    if isinstance(value, Const):
        plain = isinstance(cls, External) and cls.name.startswith("builtins.")
        return predicates.known(name in (base.__name__ for base in type(value.value).__mro__)) if plain or row else None
    if isinstance(value, Dict):
        return predicates.known(name in MAPPINGS)
    if isinstance(value, Seq):
        return predicates.known(name in (value.kind, value.kind.title(), "Sequence", "Iterable"))
    if isinstance(value, Text):
        return predicates.known(value.is_path == (name != "str")) if name in ("str", "Path") and value.is_path else None
    if (answer := run.hooks.is_instance(value, cls)) is not None or not isinstance(value, Obj):
        return answer if isinstance(answer, Condition) else None
    exact = value.built and not (value.cls and value.cls.opaque)
    if isinstance(cls, Class):
        return ALWAYS if value.cls and cls in classes.lineage(run, value.cls) else NEVER if exact else None
    if value.kind and cls.name in run.library.lineage(value.kind):
        return ALWAYS
    return NEVER if exact and row and value.kind else None


def has(run: Run, value: Value, name: str) -> Condition:
    answer = _known_to_have(run, value, name)
    if answer is None:
        return run.tests.new(("has", predicates.key_of(run, value), name), hints.name_taint(name), name)
    return answer


def _known_to_have(run: Run, value: Value, name: str) -> Condition | None:
    if isinstance(value, Const):
        return predicates.known(hasattr(value.value, name))
    if (answer := run.hooks.has(value, name)) is not None or not isinstance(value, Obj):
        return answer
    if (value.cls and classes.find(run, value.cls, name)) or (value.kind and run.library.member(value.kind, name)):
        return ALWAYS
    stored = value.attrs.get(name)
    return ALWAYS if stored is not None and value.built and not hints.is_unknown(stored) else None
