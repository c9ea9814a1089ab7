"""Effects on paths and files."""

from __future__ import annotations

import posixpath
from dataclasses import replace

from fsdplint.interpreter import predicates, strings
from fsdplint.interpreter.values import (
    ANY_RANK,
    CLOCK,
    ELEMENT,
    LOCAL_RANK,
    MAYBE_RANK,
    NONE,
    RANDOM,
    RANK,
    Arguments,
    Const,
    External,
    Flag,
    Native,
    Obj,
    Text,
    Value,
    sample,
)
from fsdplint.training.invocation import Invocation, effect
from fsdplint.training.objects import Stream
from fsdplint.training.trace import Trace
from fsdplint_rules.conditions import Test, holds
from fsdplint_rules.facts import FileOp, Path
from fsdplint_rules.places import Site


@effect
def path(run: Trace, call: Invocation) -> Value:
    op, given = call.option("op"), [slot.value for slot in call.arguments.values]
    is_method = call.receiver is not None
    if op == "parent":
        return replace(strings.parent(run, call.need("path")), is_path=is_method)
    if op == "same":
        text = strings.text_of(run, call.need("path"))
        return replace(text, is_path=is_method and call.row.short != "as_posix")
    parts = [call.need("path"), *given] if is_method else given or [Const(".")]
    if call.arguments.more_values:
        parts.append(run.unknown())
    return strings.concatenate(run, parts, "~" if op == "derive" else "/", is_path=is_method or op == "make")


def touch(
    run: Trace, call: Invocation, op: str, target: Path | None, source: Path | None = None, tolerant: bool = False
) -> None:
    if target is not None:
        run.emit(FileOp(run.at(call.site), op, target, call.name, source, tolerant or run.tolerant > 0))


@effect
def file(run: Trace, call: Invocation) -> Value:
    op, value = call.option("op"), call.given("path")
    target = path_of(run, value, call.site_of("path"))
    if op == "list":
        folder = strings.text_of(run, value or Const("."))
        found = f"{{{run.number()}}}" if call.row.short == "listdir" else f"{folder.text}/{{{run.number()}}}"
        return sample(Text(found, folder.taint, folder.source, call.receiver is not None))
    tolerant = call.option("tolerant") or predicates.decided(run, call.get("tolerant"), False) is not False
    touch(run, call, op, target, path_of(run, call.given("source"), call.site_of("source")), tolerant)
    if op == "test" and target is not None and value is not None:
        hidden = bool(strings.text_of(run, value).taint & ANY_RANK)
        return Flag(holds(Test(call.site, hidden, "file", target.text)))
    return run.unknown()


@effect
def open_(run: Trace, call: Invocation) -> Value:
    mode, name = call.get("mode") or Const("r"), call.need("path")
    stream = Stream(name)
    if isinstance(mode, Const) and isinstance(mode.value, str):
        op = "read" if mode.value.startswith("r") else "write"
        touch(run, call, op, path_of(run, name, call.site_of("path")), tolerant="a" in mode.value)
        stream.event = len(run.events) - 1
    return Obj(run.number(), role=stream, built=True)


def content_written(run: Trace, stream: Stream, content: Value) -> None:
    """A file such as `latest` may name a checkpoint."""
    index = stream.event
    event = run.events[index] if index is not None and index >= 0 else None
    if index is not None and isinstance(event, FileOp) and event.op == "write" and event.source is None:
        run.amend(index, replace(event, source=path_of(run, content)))


def is_open(value: Value | None) -> bool:
    return isinstance(value, Obj) and isinstance(value.role, Stream)


@effect
def storage(run: Trace, call: Invocation) -> Value:
    writer = call.new()
    writer.role = Stream(call.given("path") or NONE)
    return writer


def stream_attribute(run: Trace, holder: Obj, stream: Stream, name: str) -> Value | None:
    if name == "name":
        return stream.path
    if name != "write":
        return None

    def write(arguments: Arguments) -> Value:
        content_written(run, stream, arguments.all()[0] if arguments.values else NONE)
        return NONE

    return Native(write)


def path_of(run: Trace, value: Value | None, site: Site | None = None) -> Path | None:
    if value is None or (isinstance(value, Const) and not isinstance(value.value, str)):
        return None
    text = strings.text_of(run, value)
    if text.text == "/dev/null" or (isinstance(value, External) and value.name == "os.devnull"):
        return None
    name = text.text if "://" in text.text or not text.text else posixpath.normpath(text.text)
    per_rank = True if text.taint & RANK else None if text.taint & (MAYBE_RANK | ELEMENT) else False
    unstable = "clock" if text.taint & CLOCK else "random" if text.taint & RANDOM else None
    return Path(name, per_rank, bool(text.taint & LOCAL_RANK), unstable, (unstable and text.source) or site)
