"""Reads FSDP1 wrap policies."""

from __future__ import annotations

from dataclasses import replace

from fsdplint.interpreter import calls, classes, predicates
from fsdplint.interpreter.values import FALSE, Arguments, Class, Const, External, Func, Partial, Seq, Slot, Value
from fsdplint.training.invocation import Invocation, effect
from fsdplint.training.objects import WrapRule
from fsdplint.training.trace import Trace
from fsdplint_rules.places import Site

_DEFAULT_MINIMUM = 1e8


@effect
def policy(run: Trace, call: Invocation) -> Value:
    rule = _read(run, call)
    if not call.option("function"):
        return rule
    # A policy of the project's own calls the function with FSDP's three arguments.
    delegates = call.arguments.values or call.arguments.more_keywords or "recurse" in call.arguments.keywords
    return run.unknown() if delegates or call.arguments.more_values else replace(rule, form="called")


def _read(run: Trace, call: Invocation) -> WrapRule:
    rule = WrapRule(call.option("form"), site=call.site)
    if rule.kind == "classes":
        given = call.get("classes")
        rule.classes = class_names(run, given)
        if given is None and call.option("function"):
            rule.form = "bare" if call.slot("classes") is None else "unset"
        elif isinstance(given, Class) or (isinstance(given, External) and run.library.row(given.name)):
            rule.form = "class"
        elif isinstance(given, Seq) and any(isinstance(slot.value, Const) for slot in given.slots):
            rule.form = "names"
    if rule.kind == "size":
        minimum = call.get("minimum") or Const(_DEFAULT_MINIMUM)
        rule.minimum = minimum.value if isinstance(minimum, Const) and isinstance(minimum.value, int | float) else None
        rule.excluded = class_names(run, call.get("excluded")) or ()
    return rule


def class_names(run: Trace, value: Value | None) -> tuple[str, ...] | None:
    if not isinstance(value, Seq) or value.open:
        return None
    found = [run.narrow(slot.value) for slot in value.slots]
    names = tuple(classes.short_name(cls) for cls in found if isinstance(cls, Class | External))
    return names if len(names) == len(found) else None


def rule_of(run: Trace, value: Value | None, site: Site | None, takes_sets: bool = False) -> WrapRule | None:
    if value is None or (isinstance(value, Const) and not value.value):
        return None
    if isinstance(value, WrapRule):
        return value
    if isinstance(value, Seq):
        return WrapRule("classes", "valid" if takes_sets else "collection", class_names(run, value), site=site)
    function, arguments = (run.narrow(value.callee), value.arguments) if isinstance(value, Partial) else (value, None)
    row = run.library.row(function.name) if isinstance(function, External) else None
    if row and row.effect == "policy" and row.options.get("function") and site:
        return _read(run, Invocation(run, row, arguments or Arguments(site)))
    return WrapRule("custom", site=site, function=value if isinstance(function, Func) else None)


def declines(run: Trace, rule: WrapRule, layer: Value) -> bool:
    """Whether a policy of the project's own says that this layer is no unit, whatever its size."""
    if rule.function is None or rule.site is None:
        return False
    question = {"module": layer, "recurse": FALSE, "nonwrapped_numel": run.unknown()}
    start = len(run.events)
    answer = calls.call(run, rule.function, Arguments(rule.site, [], {k: Slot(v) for k, v in question.items()}))
    run.take_back(start)
    return predicates.decided(run, answer) is False
