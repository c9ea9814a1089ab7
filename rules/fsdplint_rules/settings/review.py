"""What the settings rules share: one look per release that the project allows, and the tables' clauses as hits."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from packaging.version import Version

from fsdplint_rules.facts import At, Configured, Facts, Job, Option
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Fix, Intent, Precondition
from fsdplint_rules.places import Site
from fsdplint_rules.preconditions import doubted, fails_today
from fsdplint_rules.settings import writing
from fsdplint_rules.settings.tables import Clause, table
from fsdplint_rules.settings.view import View

Find = Callable[[View], Iterable[Hit]]


def review(facts: Facts, find: Find) -> Iterator[Hit]:
    """A setting that is right for another caller of the same code gets no fix."""
    hits = [(event, list(_of_event(facts, event, find))) for event in facts.of(Configured)]
    for _, own in hits:
        for found in own:
            others = (theirs for event, theirs in hits if found.fix and found.site in _sites(event.options))
            agreed = all(
                any(other.site == found.site and other.fix == found.fix for other in theirs) for theirs in others
            )
            yield found if agreed or (found.site and found.site.span) else replace(found, fix=None)


def _sites(options: Iterable[Option]) -> Iterator[Site | None]:
    for option in options:
        yield from (option.key_site, option.value_site, *_sites(option.children or ()))


def _of_event(facts: Facts, event: Configured, find: Find) -> Iterator[Hit]:
    """Hits under the newest release allowed. One that an older allowed release would spare names its assumption."""
    newest, *older = (
        View(
            event.reader,
            event.options,
            facts.job.versions,
            release=release,
            complete=event.complete,
            launcher=event.launcher,
        )
        for release in table(event.reader).releases(facts.job.versions)
    )
    for found in find(newest) if newest.table.covers(newest.release) else ():
        since = _true_since(found, [newest, *older], find)
        assumptions = (_release_assumed(newest, since, facts.job),) if since else ()
        rests_on_launcher = any(site and site.file != _file(found) for site, _ in found.notes)
        at = event.at if rests_on_launcher else replace(event.at, assumptions=())
        if found.fix and rests_on_launcher and not (found.site and found.site.span):
            found = replace(found, fix=doubted(found.fix, "runs of the script without this launcher config change too"))
        yield replace(found, at=at, site=found.site or at.site, assumptions=assumptions)


def _file(found: Hit) -> str | None:
    return found.site.file if found.site else None


def _true_since(found: Hit, views: Sequence[View], find: Find) -> Version | None:
    """None when it holds in every release that these settings can be meant for: those that know all of their keys."""
    known = [option for option in views[0].entries if views[0].reads(option)]
    since = views[0].release
    for view in views[1:]:
        if not view.table.covers(view.release) or not all(map(view.reads, known)):
            return None
        if all(other.site != found.site for other in find(view)):
            return since
        since = view.release
    return None


def _release_assumed(view: View, since: Version, job: Job) -> str:
    library = view.table.library
    declared = job.versions.get(library)
    reason = f"the newest that `{library}{declared}` allows" if declared else "as none is declared"
    return f"{library} {since} or later is in use, {reason}"


def shown(value: object) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(list(value) if isinstance(value, tuple) else value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def hit(view: View, option: Option, message: str, **values: object) -> Hit:
    """A hit at an option's key. `review` fills in the event."""
    who = view.table.who
    common = {"who": who, "Who": who[0].upper() + who[1:], "key": option.key, "value": shown(option.value)}
    return Hit(message, At(), common | values, site=option.key_site or option.value_site)


def fix(message: str, *intents: Intent | None, needs: tuple[Precondition, ...] = ()) -> Fix | None:
    """None unless every edit can be made."""
    possible = tuple(intent for intent in intents if intent)
    return Fix(message, possible, needs) if len(possible) == len(intents) else None


def clause_hits(view: View, clauses: Sequence[Clause]) -> Iterator[Hit]:
    for clause, option in view.firing(clauses):
        others = (view.option(name) for name in clause.also)
        notes = tuple((other.key_site or other.value_site, f"`{other.key}` is set here") for other in others if other)
        found = hit(view, option, clause.message, quote=clause.quote)
        yield replace(found, notes=notes, warning=clause.warning, fix=_clause_fix(clause, option))


def _clause_fix(clause: Clause, option: Option) -> Fix | None:
    if clause.fix is None:
        return None
    value = clause.fix.get("set")
    if "add" in clause.fix:
        key = writing.spelled_like(option, clause.fix["add"])
        message = f"Add `{key}: {value}`; checkpoints and memory use change with the new units"
        return fix(message, writing.add_beside(option, key, value))
    setting = [] if value is None else [writing.set_value(option, value)]
    if "rename" in clause.fix:
        key = writing.spelled_like(option, clause.fix["rename"])
        return fix(f"Say it with `{key}`; the job's memory use changes", writing.rename(option, key), *setting)
    stops = fails_today(bool(clause.fix.get("safe")), "a job that runs today changes")
    return fix(f"Set `{option.key}` to {shown(value)}", *setting, needs=(stops,))
