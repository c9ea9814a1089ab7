"""Effects of the language and its standard library."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace

from fsdplint.interpreter import (
    attributes,
    builtins,
    calls,
    containers,
    contents,
    expressions,
    hints,
    imports,
    options,
    predicates,
    statements,
)
from fsdplint.interpreter.invocation import LibraryCall
from fsdplint.interpreter.state import Run
from fsdplint.interpreter.values import (
    CLOCK,
    ELEMENT,
    ENTRY,
    MAYBE_RANK,
    NONE,
    PLAIN,
    RANDOM,
    Arguments,
    Const,
    Context,
    Dict,
    External,
    Imported,
    Native,
    Obj,
    Partial,
    Proxy,
    RankNumber,
    Seq,
    Slot,
    Value,
    WorldSize,
    scoped,
)


def _new(run: Run, call: LibraryCall) -> Value:
    if call.receiver is not None:
        return run.unknown()
    obj = call.new()
    if call.option("data") and call.instance is None:
        obj.made_of = (
            contents.of_all(slot.value for slot in call.arguments.keywords.values()) if call.option("fields") else PLAIN
        )
        obj.made_of = contents.computed(obj.made_of)
    factory = next(iter(call.arguments.all()), None)
    if call.row.short == "defaultdict" and isinstance(factory, External) and factory.name == "builtins.list":
        obj.attrs[ENTRY] = Seq([], open=True, born=run.pc)
    if fields := call.option("fields"):
        names = fields if isinstance(fields, list) else ()
        obj.attrs.update(dict.fromkeys(names, Const(False)) if not call.arguments.more_keywords else {})
        obj.attrs.update((name, slot.value) for name, slot in zip(names, call.arguments.values, strict=False))
        obj.attrs.update((name, slot.value) for name, slot in call.arguments.keywords.items())
    return obj


def _data(run: Run, call: LibraryCall) -> Value:
    return contents.holding(expressions.derived(run, call.row.name, *call.arguments.all()), PLAIN)


def _same(run: Run, call: LibraryCall) -> Value:
    return call.need("value")


def _progress(run: Run, call: LibraryCall) -> Value:
    """A progress bar yields what it wraps. It is mostly disabled on other ranks, and then does not count."""
    source = call.need("value")
    if isinstance(source, Seq):
        return source
    bar = run.unknown(MAYBE_RANK)
    bar.attrs["[]"] = containers.rounds(run, source, 1)[0]
    return bar


def _constant(run: Run, call: LibraryCall) -> Value:
    return Const(call.option("value"))


def _partial(run: Run, call: LibraryCall) -> Value:
    given = call.arguments
    rest = Arguments(call.site, given.values[1:], given.keywords, given.more_values, given.more_keywords)
    return Partial(given.values[0].value, rest) if given.values else run.unknown()


def _submit(run: Run, call: LibraryCall) -> Value:
    calls.call(run, _partial(run, call), Arguments(call.site))
    return run.unknown()


def _copy(run: Run, call: LibraryCall) -> Value:
    value = call.need("value")
    return _deep_copy(run, value, call, 3) if call.option("deep") else run.each(value, lambda v: _shallow(run, v))


def _shallow(run: Run, value: Value) -> Value:
    return Dict(dict(value.slots), value.open, run.pc) if isinstance(value, Dict) else value


def _deep_copy(run: Run, value: Value, call: LibraryCall, depth: int) -> Value:
    def one(option: Value) -> Value:
        if isinstance(option, Dict) and depth:
            slots = {k: Slot(_deep_copy(run, s.value, call, depth - 1), s.site, s.key) for k, s in option.slots.items()}
            return Dict(slots, option.open, run.pc)
        if isinstance(option, Proxy) or (isinstance(option, Obj) and option.role):
            return run.hooks.copied(option, call)
        if isinstance(option, Obj):
            return replace(option, attrs=dict(option.attrs), refined=())
        return option if isinstance(option, Const) else contents.holding(run.unknown(), contents.of(option))

    return run.each(value, one)


def _exit(run: Run, call: LibraryCall) -> Value:
    statements.abort(run)
    return NONE


def _unstable(run: Run, call: LibraryCall) -> Value:
    if call.option("source") == "process":
        return expressions.derived(run, call.row.short, *call.arguments.all(), run.unknown(ELEMENT))
    if (moment := call.get("moment")) is not None:
        return expressions.derived(run, call.row.short, moment)
    return Obj(run.number(), taint=CLOCK if call.option("source") == "clock" else RANDOM, source=call.site)


def _tolerate(run: Run, call: LibraryCall) -> Value:
    def leave() -> None:
        run.tolerant -= 1
        run.lenient -= 1

    def enter() -> Callable[[], None]:
        run.tolerant += 1
        run.lenient += 1
        return leave

    return scoped(enter, run.unknown())


def _exit_stack(run: Run, call: LibraryCall) -> Value:
    stack, leaves = call.new(), list[Callable[[], None]]()

    def push(manager: Value) -> Value:
        if isinstance(manager, Context) and manager.enter:
            leaves.append(manager.enter())
        elif isinstance(manager, Context):
            manager.around(lambda _: None)
        elif isinstance(manager, Obj) and manager.role:
            return attributes.call_own(run, manager, "__enter__", Arguments(call.site)) or manager
        return run.unknown()

    def close() -> None:
        while leaves:
            leaves.pop()()

    stack.attrs["enter_context"] = Native(lambda arguments: run.each(next(iter(arguments.all()), NONE), push))
    return scoped(lambda: close, stack)


def _environment(run: Run, call: LibraryCall) -> Value:
    return variable(run, call.need("name"))


def variable(run: Run, key: Value) -> Value:
    name = str(key.value) if isinstance(key, Const) else ""
    meaning = run.library.environment.get(name)
    if meaning is not None:
        return WorldSize() if meaning == "size" else RankNumber(meaning)
    if name.endswith("_LOCAL_RANK"):
        return RankNumber("local", f"`{name}` is the process's rank on its node")
    return Obj(run.key(("environment", predicates.key_of(run, key))), name, hints.name_taint(name), made_of=PLAIN)


def _replace(run: Run, call: LibraryCall) -> Value:
    def one(old: Value) -> Value:
        changes: dict[Hashable, Value] = {name: slot.value for name, slot in call.arguments.keywords.items()}
        known = isinstance(old, Obj) and not call.arguments.more_keywords
        return (
            replace(old, key=run.number(), attrs={**old.attrs, **changes})
            if known and isinstance(old, Obj)
            else run.unknown()
        )

    return run.each(call.need("value"), one)


def _import_module(run: Run, call: LibraryCall) -> Value:
    def one(name: Value) -> Value:
        known = isinstance(name, Const) and isinstance(name.value, str) and name.value[:1].isidentifier()
        return imports.resolve(run, Imported(str(getattr(name, "value", "")), call.site)) if known else run.unknown()

    return run.each(call.need("name"), one)


HANDLERS: dict[str, Callable[[Run, LibraryCall], Value]] = {
    "builtin": lambda run, call: builtins.builtin(run, call),
    "exit": _exit,
    "replace": _replace,
    "import_module": _import_module,
    "option": lambda run, call: options.add(run, call),
    "options": lambda run, call: options.parse(run, call),
    "new": _new,
    "data": _data,
    "same": _same,
    "progress": _progress,
    "constant": _constant,
    "partial": _partial,
    "submit": _submit,
    "copy": _copy,
    "unstable": _unstable,
    "tolerate": _tolerate,
    "exit_stack": _exit_stack,
    "environment": _environment,
}
