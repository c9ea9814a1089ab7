"""Effects of the libraries that turn a command line into dataclasses, or into a call of a function."""

from __future__ import annotations

from fsdplint.interpreter import calls, classes
from fsdplint.interpreter.values import Arguments, Class, External, Func, Obj, Seq, Value, pack
from fsdplint.training.invocation import Invocation, effect
from fsdplint.training.trace import Trace


def _parsed(run: Trace, cls: Value) -> Value:
    """An instance whose fields the command line may have set to anything."""
    return classes.assume(run, run.unknown(), cls) if isinstance(cls, Class | External) else run.unknown()


@effect
def dataclass_parser(run: Trace, call: Invocation) -> Value:
    parser = call.new()
    parser.attrs["dataclass_types"] = call.need("classes")
    return parser


@effect
def parse_dataclasses(run: Trace, call: Invocation) -> Value:
    def parse(given: Value) -> Value:
        if isinstance(given, Seq) and not given.open:
            types = [slot.value for slot in given.slots]
        elif isinstance(given, Class | External):
            types = [given]
        else:
            return run.unknown()
        rest = [run.unknown()] if call.get("remaining") else []
        return pack(*(run.each(cls, lambda option: _parsed(run, option)) for cls in types), *rest)

    types = call.receiver.attrs.get("dataclass_types") if isinstance(call.receiver, Obj) else None
    return run.each(types or run.unknown(), parse)


@effect
def command_line(run: Trace, call: Invocation) -> Value:
    target = call.need("target")
    if isinstance(target, Func):
        return calls.call(run, target, Arguments(call.site, more_values=True, more_keywords=True))
    if isinstance(target, Class) and call.option("builds"):
        return _parsed(run, target)
    return calls.opaque(run, call.row.short, run.number(), call.arguments)
