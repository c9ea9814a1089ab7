"""Effects on paths and files."""

from __future__ import annotations

from dataclasses import replace

from fsdplint.analysis import logic, texts
from fsdplint.analysis.effects.invocation import Invocation, effect
from fsdplint.analysis.roles import Stream
from fsdplint.analysis.run import Run
from fsdplint.analysis.values import ANY_RANK, NONE, Const, Flag, Obj, Text, Value, sample
from fsdplint_rules.conditions import Test, holds
from fsdplint_rules.facts import FileOp, Path


@effect
def path(run: Run, call: Invocation) -> Value:
    op, given = call.option("op"), [slot.value for slot in call.arguments.values]
    is_method = call.receiver is not None
    if op == "parent":
        return replace(texts.parent(run, call.need("path")), is_path=is_method)
    if op == "same":
        text = texts.text_of(run, call.need("path"))
        return replace(text, is_path=is_method and call.row.short != "as_posix")
    parts = [call.need("path"), *given] if is_method else given or [Const(".")]
    if call.arguments.more_values:
        parts.append(run.unknown())
    return texts.concatenate(run, parts, "~" if op == "derive" else "/", is_path=is_method or op == "make")


def touch(
    run: Run, call: Invocation, op: str, target: Path | None, source: Path | None = None, tolerant: bool = False
) -> None:
    if target is not None:
        run.emit(FileOp(run.at(call.site), op, target, call.name, source, tolerant or run.tolerant > 0))


@effect
def file(run: Run, call: Invocation) -> Value:
    op, value = call.option("op"), call.given("path")
    target = texts.path_of(run, value, call.site_of("path"))
    if op == "list":
        folder = texts.text_of(run, value or Const("."))
        found = f"{{{run.number()}}}" if call.row.short == "listdir" else f"{folder.text}/{{{run.number()}}}"
        return sample(Text(found, folder.taint, folder.source, call.receiver is not None))
    tolerant = call.option("tolerant") or logic.decided(run, call.get("tolerant"), False) is not False
    touch(run, call, op, target, texts.path_of(run, call.given("source"), call.site_of("source")), tolerant)
    if op == "test" and target is not None and value is not None:
        hidden = bool(texts.text_of(run, value).taint & ANY_RANK)
        return Flag(holds(Test(call.site, hidden, "file", target.text)))
    return run.unknown()


@effect
def open_(run: Run, call: Invocation) -> Value:
    mode, name = call.get("mode") or Const("r"), call.need("path")
    stream = Obj(run.number(), role=Stream(name), built=True)
    if isinstance(mode, Const) and isinstance(mode.value, str):
        op = "read" if mode.value.startswith("r") else "write"
        touch(run, call, op, texts.path_of(run, name, call.site_of("path")), tolerant="a" in mode.value)
        stream.role.event = len(run.events) - 1
    return stream


def content_written(run: Run, stream: Obj, content: Value) -> None:
    """A file such as `latest` may name a checkpoint."""
    index = stream.role.event
    event = run.events[index] if index is not None and index >= 0 else None
    if index is not None and isinstance(event, FileOp) and event.op == "write" and event.source is None:
        run.events[index] = replace(event, source=texts.path_of(run, content))


def is_open(value: Value | None) -> bool:
    return isinstance(value, Obj) and isinstance(value.role, Stream)


@effect
def storage(run: Run, call: Invocation) -> Value:
    writer = call.new()
    writer.role = Stream(call.given("path") or NONE)
    return writer
