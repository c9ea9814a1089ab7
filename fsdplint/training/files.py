"""Effects on paths and files."""

from __future__ import annotations

import posixpath
from dataclasses import replace
from typing import Any

from fsdplint.interpreter import contents, predicates, strings
from fsdplint.interpreter.history import OPENED
from fsdplint.interpreter.values import (
    ANY_RANK,
    CLOCK,
    DATA,
    ELEMENT,
    LOCAL_RANK,
    MAYBE_RANK,
    NONE,
    PLAIN,
    RANDOM,
    RANK,
    Arguments,
    Const,
    Dict,
    External,
    Flag,
    Native,
    Obj,
    Seq,
    Text,
    Value,
    atoms,
    sample,
    taint_of,
)
from fsdplint.training.invocation import Invocation, effect
from fsdplint.training.objects import Stream
from fsdplint.training.resuming import lookups
from fsdplint.training.trace import Trace
from fsdplint_rules.conditions import Test, holds
from fsdplint_rules.facts import At, FileOp, Path, Save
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


def touch(run: Trace, call: Invocation, op: str, target: Path | None, tolerant: bool = False, **details: Any) -> None:
    """`details` are further fields of the `FileOp`."""
    if target is not None:
        run.emit(FileOp(run.at(call.site), op, target, call.name, tolerant=tolerant or run.tolerant > 0, **details))


@effect
def file(run: Trace, call: Invocation) -> Value:
    op, value = call.option("op"), call.given("path")
    target = path_of(run, value, call.site_of("path"))
    if op == "list":
        folder, number = strings.text_of(run, value or Const(".")), run.number()
        name = f"{{{number}}}"
        pattern = call.given("pattern")
        pattern_text = strings.text_of(run, pattern).text if pattern else ""
        lookups.listed(run, number, run.at(call.site), path_of(run, folder), pattern_text)
        below = pattern_text.partition("/")[2]  # as in `*/.metadata`
        inside = f"/{below}" if below and "*" not in below and not pattern_text.startswith("**") else ""
        entry = Text(f"{folder.text}/{name}{inside}", folder.taint, folder.source, call.receiver is not None)
        touch(run, call, op, path_of(run, entry, call.site_of("path")))
        return sample(replace(entry, text=name) if call.row.short == "listdir" else entry)
    tolerant = call.option("tolerant") or predicates.decided(run, call.get("tolerant"), False) is not False
    if op == "test" and target is not None and value is not None:
        exists = holds(Test(call.site, bool(strings.text_of(run, value).taint & ANY_RANK), "file", target.text))
        touch(run, call, op, target, exists=None if call.option("not_folder") else exists)
        return Flag(exists)
    source = path_of(run, call.given("source"), call.site_of("source"))
    if op == "rename" and source and target:
        _put_in_place(run, source, target)
    exclusive, differs = bool(call.option("exclusive")), op == "write" and differs_by_rank(call.given("source"))
    refusal = _refusal(run, value) if op == "mkdir" and value is not None else None
    touch(run, call, op, target, tolerant, source=source, exclusive=exclusive, differs=differs, refused_by=refusal)
    return run.unknown()


def _put_in_place(run: Trace, draft: Path, target: Path) -> None:
    for index, event in enumerate(run.events):
        is_new = isinstance(event, Save) and not event.renamed and event.at.entry == run.entry
        if is_new and isinstance(event, Save) and event.path and event.path.within(draft):
            name = target.text + event.path.text.removeprefix(draft.text)
            run.amend(index, replace(event, renamed=replace(target, text=name)))


@effect
def latest(run: Trace, call: Invocation) -> Value:
    """The newest checkpoint in a folder, or None."""
    found = contents.holding(run.unknown(), PLAIN)
    lookups.listed(
        run, found.key, run.at(call.site), path_of(run, call.given("path")), hit=predicates.truth(run, found)
    )
    return found


def note_pretrained(run: Trace, call: Invocation) -> None:
    if run.notes.listings and (folder := path_of(run, call.given("path"))):
        run.notes.pretrained.append((run.at(call.site), folder))


def _refusal(run: Trace, value: Value) -> At | None:
    """The test in `if exists(path): raise`, if the walk has passed one for this path."""
    names = {target.text: when for when, option in run.split(value) if (target := path_of(run, option))}
    for test in reversed(run.events):
        if isinstance(test, FileOp) and test.exists and test.path.text in names and test.at.entry == run.entry:
            passed = names[test.path.text].on_some_rank & test.at.when
            if passed.meets(test.exists) and not run.survives(passed & test.exists):
                return test.at
    return None


@effect
def open_(run: Trace, call: Invocation) -> Value:
    mode, name = call.get("mode") or Const("r"), call.need("path")
    stream = Stream(name)
    if isinstance(mode, Const) and isinstance(mode.value, str):
        op = "read" if mode.value.startswith("r") else "write"
        position = len(run.events)
        touch(run, call, op, path_of(run, name, call.site_of("path")), "a" in mode.value, exclusive="x" in mode.value)
        stream.event = position if position < len(run.events) else None
    return run.history.made(Obj(run.number(), role=stream, built=True), OPENED, name)


@effect
def dump(run: Trace, call: Invocation) -> Value:
    content_written(run, call.need("path"), call.need("payload"))
    return NONE


def content_written(run: Trace, opened: Value, content: Value, names: Path | None = None) -> None:
    """Say what goes into an open file. A file such as `latest` names a checkpoint."""
    index = opened.role.event if isinstance(opened, Obj) and isinstance(opened.role, Stream) else None
    event = run.events[index] if index is not None and index < len(run.events) else None
    if index is not None and isinstance(event, FileOp) and event.op == "write":
        differs = event.differs or differs_by_rank(content)
        run.amend(index, replace(event, source=event.source or names, differs=differs))


def differs_by_rank(content: Value | None) -> bool:
    pending, seen = [content] if content else [], set[Value]()
    while pending:
        for value in atoms(pending.pop()):
            if isinstance(value, Dict | Seq) and value not in seen:
                seen.add(value)
                pending += [slot.value for slot in (value.slots if isinstance(value, Seq) else value.slots.values())]
            elif taint_of(value) & (RANK | LOCAL_RANK | DATA):
                return True
    return False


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
        content = arguments.values[0].value if arguments.values else NONE
        content_written(run, holder, content, path_of(run, content))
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
