"""Shows a checkpoint, or a folder of them, as text or as JSON."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import asdict

import click

from fsdplint.checkpoints.contents import Checkpoint, Entry, Key, Kind, Problem, some, spell
from fsdplint.checkpoints.listing import Listing, Member
from fsdplint.checkpoints.resuming import Outcome, Resume
from fsdplint.checkpoints.summary import Summary
from fsdplint.checkpoints.wording import counted, size
from fsdplint.reports.escaping import printable

_COLOURS = {"error": "red", "warning": "yellow"}
_MOST_SHOWN = 20  # of one kind of finding, and of the keys of a folded tree
_MOST_RATES = 6
_RUN, _UNKNOWN = "folder of checkpoints", "not recorded"
_OUTCOMES = {Outcome.POSSIBLE: "possible", Outcome.INEXACT: "not exact", Outcome.IMPOSSIBLE: "not possible"}


def as_json(path: str, checkpoint: Checkpoint, summary: Summary, listing: Listing | None = None) -> str:
    document = {"path": path, **_verdict(checkpoint, summary), **(_listed(listing) if listing else {})}
    return json.dumps({**document, "contents": checkpoint.root and _node(checkpoint.root)}, indent=2)


def listing_as_json(path: str, listing: Listing) -> str:
    """It has the keys of one checkpoint's report as well, so that a script can read either."""
    whole = Checkpoint(_RUN)
    for member in (member for member in listing.members if not member.is_unfinished):
        whole.absorb(member.checkpoint or Checkpoint("", unread=[""]), member.path.name)
        whole.bytes += member.checkpoint.bytes if member.checkpoint else 0
    return json.dumps({"path": path, **_verdict(whole, None), **_listed(listing), "contents": None}, indent=2)


def _verdict(checkpoint: Checkpoint, summary: Summary | None) -> dict[str, object]:
    return {
        "format": checkpoint.format,
        "bytes": checkpoint.bytes,
        "summary": summary and {**asdict(summary), "resume": _resume(summary.resume)},
        "findings": [_finding(problem) for problem in checkpoint.problems],
        "notes": checkpoint.notes,
        "unread": checkpoint.unread,
    }


def _resume(resume: Resume) -> dict[str, object]:
    lacks = [{**asdict(lack), "outcome": lack.outcome.name.lower()} for lack in resume.lacks]
    return {"framework": resume.framework, "outcome": resume.outcome.name.lower(), "lacks": lacks}


def _listed(listing: Listing) -> dict[str, object]:
    members = [
        {"path": str(member.path), "step": member.step, "sound": not member.status, "error": member.refusal}
        | {"unfinished": member.is_unfinished}
        | (_verdict(member.checkpoint, member.summary) if member.checkpoint else {})
        for member in listing.members
    ]
    newest = {"newest_sound": listing.newest_sound, "newest_resumable": listing.newest_resumable}
    paths = {name: member and str(member.path) for name, member in newest.items()}
    return {"checkpoints": members, "ordered_by": listing.order, **paths}


def _finding(problem: Problem) -> dict[str, object]:
    fields = {name: getattr(problem, name) for name in ("code", "name", "severity", "message", "file", "keys")}
    return {**fields, "path": None if problem.keys is None else spell(problem.keys)}


def _node(entry: Entry) -> dict[str, object]:
    node: dict[str, object] = {"kind": entry.kind.value, "type": entry.type, "bytes": entry.bytes}
    optional = {"dtype": entry.dtype, "shape": entry.shape, "chunks": entry.chunks, "value": entry.value}
    node.update({name: value for name, value in optional.items() if value is not None})
    if entry.part:
        node["shard"] = asdict(entry.part)
    if entry.kind is Kind.CONTAINER:
        node["children"] = [{"key": key, **_node(child)} for key, child in entry.children]
    return node


def as_tree(
    path: str, checkpoint: Checkpoint, summary: Summary, depth: int | None = None, listing: Listing | None = None
) -> Iterator[str]:
    """With no `depth`, the tree is folded to the first keys of its top level."""
    yield click.style(printable(path), bold=True) + f"  {checkpoint.format}, {size(checkpoint.bytes)}"
    yield from (f"  {label:16}{printable(text)}" for label, text in _facts(summary))
    if (root := checkpoint.root) and depth != 0:
        children = root.children or (("(all)", root),)
        yield ""
        yield from _branches(children if depth else children[:_MOST_SHOWN], "", depth or 1)
        if not depth and len(children) > _MOST_SHOWN:
            yield f"... and {len(children) - _MOST_SHOWN:,} more; `--depth 1` shows them all."
        elif not depth and any(entry.children for _, entry in children):
            yield click.style("`--depth 2` opens the next level.", dim=True)
    yield ""
    for text in checkpoint.notes:
        yield f"note: {printable(text)}"
    yield from _findings(checkpoint.problems)
    yield printable(_closing_line(checkpoint, summary.resume))
    if listing:
        yield ""
        yield "The folder also holds these checkpoints:"
        yield from _members(listing)


def listing_as_text(path: str, listing: Listing) -> Iterator[str]:
    yield click.style(printable(path), bold=True) + f"  {_RUN}"
    yield from _members(listing)


def _facts(summary: Summary) -> Iterator[tuple[str, str]]:
    step = _UNKNOWN if summary.step is None else f"{summary.step}, from {summary.step_source}"
    yield "step", step if summary.epoch is None else f"{step}; epoch {summary.epoch}"
    yield "world size", str(summary.world_size or _UNKNOWN)
    rates = list(dict.fromkeys(f"{rate:g}" for rate in summary.learning_rates))
    more = [f"and {len(rates) - _MOST_RATES:,} more"] if len(rates) > _MOST_RATES else []
    yield "learning rates", ", ".join(rates[:_MOST_RATES] + more) or _UNKNOWN
    yield "parts", ", ".join(summary.parts) or "none that fsdplint knows"
    resume = summary.resume
    library = f" with {resume.framework}" if resume.framework else ""
    yield "resume", _OUTCOMES[resume.outcome] + library + ("; it lacks:" if resume.lacks else "; it lacks nothing")
    yield from (("", f"- {lack.part}: {lack.reason}") for lack in resume.lacks)


def _members(listing: Listing) -> Iterator[str]:
    rows = [
        (printable(member.path.name), "" if member.step is None else f"step {member.step}", _bytes(member))
        for member in listing.members
    ]
    name, step, bulk = (max(map(len, column)) for column in zip(*rows, strict=True))
    for member, row in zip(listing.members, rows, strict=True):
        yield f"  {row[0]:{name}}  {row[1]:{step}}  {row[2]:>{bulk}}  {printable(_state(member))}"
    yield ""
    sound, resumable = listing.newest_sound, listing.newest_resumable
    if sound:
        yield printable(f"The newest sound checkpoint, by {listing.order}, is {sound.path}.")
    else:
        yield "None of these is sound. Inspect one to see its findings."
    if resumable and resumable is not sound:
        yield printable(f"The newest that a run can be resumed from is {resumable.path}.")
    elif sound and not resumable:
        yield "A run cannot be resumed exactly from any of these."


def _bytes(member: Member) -> str:
    return size(member.checkpoint.bytes) if member.checkpoint else ""


def _state(member: Member) -> str:
    if member.checkpoint is None or member.summary is None:
        return str(member.refusal) if member.is_unfinished else f"no verdict: {member.refusal}"
    if problems := member.checkpoint.problems:
        first = min(problems, key=lambda problem: problem.severity != "error")
        where = f" in {first.file}" if first.file else ""
        return f"{first.severity} {first.name}{where}" + (f", and {len(problems) - 1:,} more" * (len(problems) > 1))
    if member.checkpoint.unread:
        return f"no verdict: fsdplint cannot read {some(member.checkpoint.unread)}"
    needed = [lack.part for lack in member.summary.resume.lacks if lack.outcome]
    return f"sound, but a resume lacks: {', '.join(needed)}" if needed else "sound"


def _closing_line(checkpoint: Checkpoint, resume: Resume) -> str:
    findings = f"{counted(len(checkpoint.problems), 'finding')}."
    if checkpoint.unread:
        missed = f"{some(checkpoint.unread)} may hold weights or state, in a form that fsdplint cannot read."
        return f"{findings} {missed}" if checkpoint.problems else f"No verdict: {missed} The rest has no findings."
    if checkpoint.problems:
        return findings
    if resume.framework and resume.outcome:
        exactly = " exactly" if resume.outcome is Outcome.INEXACT else ""
        return f"The checkpoint is sound, but a run cannot be resumed from it{exactly}."
    return "The checkpoint is sound."


def _branches(children: tuple[tuple[Key, Entry], ...], indent: str, depth: int) -> Iterator[str]:
    width = min(max(len(printable(str(key))) for key, _ in children), 60)
    for number, (key, entry) in enumerate(children, 1):
        fork, below = ("└── ", "    ") if number == len(children) else ("├── ", "│   ")
        yield f"{indent}{fork}{printable(str(key)):{width}}  {click.style(printable(_described(entry)), dim=True)}"
        if entry.children and depth > 1:
            yield from _branches(entry.children, indent + below, depth - 1)


def _described(entry: Entry) -> str:
    if entry.kind is Kind.VALUE:
        return entry.value or ""
    if entry.kind is Kind.CONTAINER:
        return f"{entry.type} of {len(entry.children):,}" + (f", {size(entry.bytes)}" if entry.bytes else "")
    if entry.kind is not Kind.TENSOR:
        return f"{entry.type} (pickled {entry.kind.value})"
    words = [f"{entry.dtype} {list(entry.shape or ())}", size(entry.bytes)]
    words += [entry.type] if entry.type != "Tensor" else []
    words += [f"{entry.chunks} chunks"] if (entry.chunks or 1) > 1 else []
    words += [f"this shard {list(entry.part.shape)}"] if entry.part else []
    return ", ".join([*words, "no data"] if entry.hollow else words)


def _findings(problems: list[Problem]) -> Iterator[str]:
    kinds: dict[str, list[Problem]] = {}
    for problem in problems:
        kinds.setdefault(problem.name, []).append(problem)
    for name, found in kinds.items():
        for problem in found[:_MOST_SHOWN]:
            title = " ".join(filter(None, (problem.severity, problem.code, name)))
            yield f"{click.style(title, fg=_COLOURS[problem.severity], bold=True)}: {printable(problem.located)}."
        if len(found) > _MOST_SHOWN:
            yield f"... and {len(found) - _MOST_SHOWN:,} more of {name}; `--output-format json` lists them all."
