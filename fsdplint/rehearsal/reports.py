"""An outcome as text, JSON, GitHub's annotations or JUnit XML."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterator
from dataclasses import asdict
from xml.etree.ElementTree import Element, SubElement

from fsdplint.project.roots import is_within
from fsdplint.rehearsal.outcome import KINDS, Fault, Outcome, Table
from fsdplint.reports.escaping import printable
from fsdplint.reports.formats import github, junit
from fsdplint.reports.paint import Paint
from fsdplint.reports.summary import counted
from fsdplint_rules import catalogue


def render(output_format: str, outcome: Outcome, paint: Paint) -> str:
    if output_format == "json":
        return json.dumps(_as_json(outcome), indent=2) + "\n"
    if output_format == "junit":
        return _as_junit(outcome)
    if output_format == "github":
        return "".join(_annotations(outcome))
    return "".join(f"{line}\n" for line in _as_text(outcome, paint))


def _as_text(outcome: Outcome, paint: Paint) -> Iterator[str]:
    def indented(text: str, indent: int = 2) -> Iterator[str]:
        return (" " * indent + line for line in paint.wrap(text, indent))

    for fault in outcome.faults:
        severity = "warning" if fault.kind in outcome.allowed else "error"
        yield ""
        heading = " ".join(filter(None, (paint(f"{fault.kind}:", severity), paint(_rule(fault), "strong"))))
        yield heading + printable(_circumstances(fault, outcome))
        yield from indented(f"{_sentence(fault.message)} {fault.cause}".strip())
        yield from [f"  --> {printable(_place(fault.site, outcome.folder))}"] if fault.site else ()
        yield from (f"    | {printable(line)}" for line in fault.output)
    if outcome.table:
        yield ""
        yield from _table(outcome.table)
    if found := outcome.obstacle:
        yield ""
        yield from (f"    | {printable(line)}" for line in found.output)
        yield from paint.wrap(_sentence(found.reason), 0)
        yield from [f"  --> {printable(_place(found.site, outcome.folder))}"] if found.site else ()
        yield from indented(found.advice)
    yield ""
    resumes = [trial for trial in outcome.trials if not trial.interrupted]
    tested = " and ".join(f"{t.checkpoint} (step {t.step}, for {counted(t.steps, 'step')})" for t in resumes)
    if outcome.compared:
        yield from paint.wrap(f"Compared on {counted(outcome.ranks, 'rank')}, after resuming from {tested}:", 0)
    else:
        yield "Compared: nothing."
    for kind in filter(outcome.compared.__contains__, KINDS):
        yield from indented(f"{kind}: {'; '.join(outcome.compared[kind])}")
    for note in outcome.notes:
        yield from paint.wrap(f"Note: {note}", 0)
    yield ""
    yield paint(_closing(outcome), {"exact": "fix", "faulty": "error", "inconclusive": "warning"}[outcome.verdict])


def _closing(outcome: Outcome) -> str:
    kinds = ", ".join(dict.fromkeys(fault.kind for fault in outcome.failing or outcome.faults))
    if outcome.verdict == "inconclusive":
        return "Inconclusive: the rehearsal has no verdict."
    if outcome.verdict == "exact":
        return f"Exact, but for what --allow accepts: {kinds}." if kinds else "Exact: the job resumes as if unbroken."
    return f"Faulty: {kinds}. `fsdplint explain CODE` shows a remedy, and --allow accepts a kind."


def _table(table: Table) -> Iterator[str]:
    def number(value: float | None) -> str:
        return "-" if value is None else f"{value:.6g}"

    rows = [("step", "batches", "weights", "rate: unbroken", "resumed", "loss: unbroken", "resumed")]
    rows += [(str(r.step), r.batches, r.weights, *map(number, r.rates), *map(number, r.losses)) for r in table.rows]  # type: ignore[misc]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield f"The resumed run beside the unbroken one, on rank {table.rank}:"
    for row in rows:
        cells = (c.ljust(w) if i in (1, 2) else c.rjust(w) for i, (c, w) in enumerate(zip(row, widths, strict=True)))
        yield "  " + "   ".join(cells)


def _as_json(outcome: Outcome) -> dict[str, object]:
    def place(site: str) -> dict[str, object]:
        file, _, row = _place(site, outcome.folder).rpartition(":")
        return {"file": file or None, "row": int(row) if file else None}

    def finite(values: tuple[float | None, ...]) -> list[float | None]:
        return [value if value is not None and math.isfinite(value) else None for value in values]

    found, table = outcome.obstacle, outcome.table
    return {
        "verdict": outcome.verdict,
        "compared": [kind for kind in KINDS if kind in outcome.compared],
        "faults": [
            {
                "kind": fault.kind,
                "code": fault.code,
                "ranks": fault.ranks,
                "step": fault.step,
                "message": _message(fault),
                **place(fault.site),
                "checkpoint": fault.checkpoint or None,
                "allowed": fault.kind in outcome.allowed,
            }
            for fault in outcome.faults
        ],
        "obstacle": found and {"reason": found.reason, "advice": found.advice, **place(found.site)},
        "ranks": outcome.ranks,
        "resumes": [{**asdict(trial), "interrupted": trial.interrupted or None} for trial in outcome.trials],
        "steps": [
            {**asdict(row), "rank": table.rank, "rates": finite(row.rates), "losses": finite(row.losses)}
            for row in table.rows
        ]
        if table
        else [],
        "notes": outcome.notes,
    }


def _annotations(outcome: Outcome) -> Iterator[str]:
    def properties(title: str, site: str) -> dict[str, object]:
        checkout = os.path.realpath(os.environ.get("GITHUB_WORKSPACE") or outcome.folder)
        file, _, row = _place(site, checkout).rpartition(":")
        return {"title": f"fsdplint rehearse: {title}", **({"file": file, "line": row} if file else {})}

    for fault in outcome.faults:
        severity = "warning" if fault.kind in outcome.allowed else "error"
        text = f"{fault.code or fault.kind} {_message(fault)}{_circumstances(fault, outcome)}"
        yield github.command(severity, properties(f"{fault.kind} {_rule(fault)}".strip(), fault.site), [text])
    if found := outcome.obstacle:
        yield github.command("error", properties("no verdict", found.site), [_sentence(found.reason), found.advice])
    compared = ", ".join(kind for kind in KINDS if kind in outcome.compared) or "nothing"
    lines = [_closing(outcome), f"Compared: {compared}.", *outcome.notes]
    yield github.command("notice", properties(outcome.verdict, ""), lines)


def _as_junit(outcome: Outcome) -> str:
    """A case for each kind that was compared, or has a fault."""
    suite = Element("testsuite")
    for kind in KINDS:
        faults = [fault for fault in outcome.faults if fault.kind == kind]
        if faults or kind in outcome.compared:
            case = SubElement(suite, "testcase", name=kind, classname="fsdplint rehearse")
        if faults:
            tag = "skipped" if kind in outcome.allowed else "failure"
            result = SubElement(case, tag, message=printable(_message(faults[0])))
            texts = (
                f"{_rule(f)}{_circumstances(f, outcome)}: {_message(f)} {_place(f.site, outcome.folder)}"
                for f in faults
            )
            result.text = "\n".join(printable(text.strip()) for text in texts)
    if found := outcome.obstacle:
        case = SubElement(suite, "testcase", name="verdict", classname="fsdplint rehearse")
        SubElement(case, "error", message=printable(found.reason)).text = printable(found.advice)
    counts = {name: str(len(suite.findall(f"*/{tag}"))) for name, tag in (("failures", "failure"), ("errors", "error"))}
    suite.attrib.update(name="fsdplint rehearse", tests=str(len(suite)), **counts)
    root = Element("testsuites", suite.attrib)
    root.append(suite)
    return junit.document(root)


def _rule(fault: Fault) -> str:
    return f"{fault.code} {catalogue.names()[fault.code]}" if fault.code else ""


def _message(fault: Fault) -> str:
    return f"{fault.message}. {fault.cause}" if fault.cause else fault.message


def _circumstances(fault: Fault, outcome: Outcome) -> str:
    ranks = f"rank{'s' * (len(fault.ranks) > 1)} {', '.join(map(str, fault.ranks))}" if fault.ranks else ""
    parts = (ranks, fault.checkpoint, "allowed" if fault.kind in outcome.allowed else "")
    return f" ({'; '.join(filter(None, parts))})" if any(parts) else ""


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."


def _place(site: str, folder: str) -> str:
    if not site.rpartition(":")[2].isdigit():
        return ""
    return os.path.relpath(site, folder) if is_within(site, folder) else site
