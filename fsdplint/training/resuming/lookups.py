"""How a program picks a checkpoint from a folder."""

from __future__ import annotations

import functools
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from fsdplint.interpreter.history import Term, parts_of, term_of
from fsdplint.interpreter.values import Arguments, Const, Seq, Text, Value, atoms
from fsdplint.training.resuming.notes import Listing
from fsdplint.training.trace import Trace
from fsdplint_rules.conditions import Condition
from fsdplint_rules.facts import At, Facts, FileOp, Load, Path
from fsdplint_rules.facts.resumes import Lookup
from fsdplint_rules.timeline import before

_WILDCARD = re.compile(r"[*?[]")


def listed(
    run: Trace, entry: int, at: At, folder: Path | None, pattern: str = "", hit: Condition | None = None
) -> None:
    if folder is not None:
        text, wildcard = folder.text, _WILDCARD.search(folder.text)
        if wildcard:
            text = posixpath.dirname(text[: wildcard.start()])
            text, pattern = text or ".", folder.text[len(text) :].lstrip("/")
        run.notes.listings[entry] = Listing(at, replace(folder, text=text), pattern, hit=hit)


def _listings(run: Trace, value: Value) -> list[Listing]:
    keys = run.history.sources(term_of(value)) if run.notes.listings else set()
    return [run.notes.listings[key] for key in keys & run.notes.listings.keys()]


def ordered(run: Trace, values: Value, arguments: Arguments) -> None:
    for listing in _listings(run, values):
        elements = [slot.value for each in atoms(values) if isinstance(each, Seq) for slot in each.slots]
        texts = (isinstance(each, Text) or run.history.how(term_of(each)) == "os.path.basename" for each in elements)
        by_text = bool(elements) and all(texts) and "key" not in arguments.keywords and not arguments.more_keywords
        listing.orderings.append((run.at(arguments.site), by_text))
        if getattr(arguments.callee, "name", "") in ("builtins.max", "builtins.min"):
            listing.picks.append(None)


def picked(run: Trace, sequence: Seq, index: Value) -> None:
    for listing in _listings(run, sequence):
        listing.picks.append(index.value if isinstance(index, Const) and isinstance(index.value, int) else None)


def lookups(run: Trace, facts: Facts) -> Iterator[Lookup]:
    uses: list[tuple[At, Path, int | None, bool]] = [(e.at, e.path, e.id, False) for e in facts.of(Load) if e.path]
    uses += [(op.at, op.path, None, True) for op in facts.of(FileOp) if op.op == "delete"]
    uses += [(at, path, None, False) for at, path in run.notes.pretrained]
    sources_of = functools.cache(run.history.sources)
    taken = [(use, sources_of(("text", use[1].text))) for use in uses] if run.notes.listings else []
    for entry, listing in run.notes.listings.items():
        start = _ignoring_start(run, listing)
        if listing.hit and start and run.survives(start.when & listing.at.when & listing.hit):
            yield Lookup(listing.at, listing.folder, ignored_by=start.site)
        for (at, path, load, deletes), sources in taken:
            # A loop over the whole listing picks nothing.
            if entry in sources and (listing.picks or listing.orderings or listing.hit):
                where, order = _order(run, entry, listing, at, path, deletes)
                ignored_by = start.site if start and not deletes and not listing.hit else None
                tested = _names_marker(run, listing, entry, path) or _is_tested(run, facts, entry, at, sources_of)
                yield Lookup(where, listing.folder, tested, order, load, path, at, deletes, ignored_by, listing.pattern)


def _order(run: Trace, entry: int, listing: Listing, used: At, path: Path, deletes: bool) -> tuple[At, str | None]:
    if orderings := [each for each in listing.orderings if each[0].order < used.order]:
        by_text = bool(listing.picks) and all(is_text for _, is_text in orderings)
        return orderings[-1][0], "text" if by_text else None
    # What comes back from unknown code may have been sorted there.
    direct = entry in run.history.spelling(("text", path.text))
    return listing.at, "listing" if direct and (-1 in listing.picks or (deletes and listing.picks)) else None


def _names_marker(run: Trace, listing: Listing, entry: int, path: Path) -> bool:
    """As `*/done` does. The file that is then read is no sign of its own end."""
    inside = listing.pattern.partition("/")[2]
    is_pick = path.nameless and run.history.how(parts_of(path.text)[0]) != "up"
    is_read = is_pick or path.text.removesuffix(f"/{{{entry}}}").endswith(inside)
    return not _WILDCARD.search(inside) and not is_read


def _is_tested(run: Trace, facts: Facts, entry: int, used: At, sources_of: Callable[[Term], set[int]]) -> bool:
    for op in facts.of(FileOp):
        is_search = op.op == "list" and op.at.site == run.notes.listings[entry].at.site
        if op.op in ("test", "list") and op.at.order < used.order and not is_search:
            own = [part for part in parts_of(op.path.text) if entry in sources_of(part)]
            if own and op.path.text.partition(f"{{{own[0]}}}")[2]:
                return True
    return False


def _ignoring_start(run: Trace, listing: Listing) -> At | None:
    """A Trainer that saves to the listed folder starts later, and no call of `train` is given a checkpoint."""
    starts = run.notes.starts
    names = {run.history.name_of(part) for part in parts_of(listing.folder.text)} if listing.folder.nameless else ()
    for start in starts if not any(each.may_resume for each in starts) else ():
        is_output = "output_dir" in names or (start.folder is not None and start.folder.text == listing.folder.text)
        if is_output and before(listing.at, start.at):
            return start.at
    return None
