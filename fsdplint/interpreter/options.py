"""Command-line options, as argparse declares and parses them."""

from __future__ import annotations

from fsdplint.interpreter import attributes, hints, predicates, strings
from fsdplint.interpreter.invocation import LibraryCall
from fsdplint.interpreter.state import Run
from fsdplint.interpreter.values import NUMBER, PLAIN, Const, Dict, External, Obj, Slot, Text, Value, pack

_DECLARED = "<options>"  # among a parser's attributes
_NUMBERS = ("builtins.int", "builtins.float")


def add(run: Run, call: LibraryCall) -> Value:
    """A default decides nothing, as the command line overrides it. A type does."""
    parser = call.receiver
    flags = [slot.value.value for slot in call.arguments.values if isinstance(slot.value, Const)]
    spelled = next((flag for flag in flags if str(flag).startswith("--")), flags[0] if flags else None)
    given, kind = call.keyword("dest"), call.keyword("type")
    name = given.value if isinstance(given, Const) else spelled
    if isinstance(name, str):
        run.hooks.option(name.lstrip("-").replace("-", "_"), call.site)
    if isinstance(parser, Obj) and isinstance(name, str) and isinstance(kind, External) and not call.keyword("nargs"):
        filled = call.keyword("default") is not None or predicates.decided(run, call.keyword("required"))
        declared = parser.attrs.setdefault(_DECLARED, Dict({}))
        if isinstance(declared, Dict) and (filled or not name.startswith("-")):
            declared.slots[name.lstrip("-").replace("-", "_")] = Slot(kind, call.site)
    return run.unknown()


def parse(run: Run, call: LibraryCall) -> Value:
    parser = call.receiver if isinstance(call.receiver, Obj) else run.unknown()
    parsed = Obj(run.number(), call.row.short, source=parser.source, kind="argparse.Namespace", born=run.pc)
    parsed.made_of, declared = PLAIN, parser.attrs.get(_DECLARED)
    for name, slot in declared.slots.items() if isinstance(declared, Dict) else ():
        kind = slot.value.name if isinstance(slot.value, External) else ""
        if kind == strings.PATH:
            parsed.attrs[name] = Text(f"{{{run.key((parsed.key, name))}}}", is_path=True)
        elif kind in _NUMBERS and isinstance(value := attributes.unknown(run, parsed, str(name)), Obj):
            value.kind = None if hints.name_taint(str(name)) else NUMBER
    return pack(parsed, run.unknown()) if call.option("rest") else parsed
