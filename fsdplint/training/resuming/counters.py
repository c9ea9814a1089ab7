"""The counters of training loops: which start from a checkpoint, and which a save records."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from fsdplint.interpreter.history import PADDED, RESUMED, History, Term, parts_of, term_of
from fsdplint.interpreter.values import Choice, Obj
from fsdplint.training.trace import Trace
from fsdplint_rules import heuristics
from fsdplint_rules.conditions import Condition
from fsdplint_rules.facts import Facts, Load, Model, Optimizer, Plain, Restore, Save, Step
from fsdplint_rules.facts.checkpoints import Transfer
from fsdplint_rules.facts.models import Backward
from fsdplint_rules.facts.resumes import Progress, Recount, Resume
from fsdplint_rules.payloads import Keys, same_file, same_series
from fsdplint_rules.places import Site
from fsdplint_rules.resuming import owner
from fsdplint_rules.timeline import before

_COUNTER = re.compile(r"(global_|start_)?(step|epoch|iteration)")
_READERS = ("json.load", "json.loads", "yaml.safe_load", "yaml.load")
_ARITHMETIC = ("+", "-", "*", "/", "//", "%", "builtins.max", "builtins.min", "len", None)


@dataclass(frozen=True)
class Counter:
    term: Term  # its value at the start of a round
    start: Term  # and before the first
    loop: int
    governs: bool
    when: Condition
    site: Site


def of_training(run: Trace, facts: Facts) -> list[Counter]:
    history, loops = run.history, _training_loops(facts)
    found = []
    for number in sorted(loops & history.loops.keys()):
        loop = history.loops[number]
        if (start := history.start_of(number)) is not None:
            found.append(Counter(term_of(loop.part(0)), start, number, True, loop.when, loop.site))
    for each in history.increments:
        if outermost := next((number for number in each.loops if number in loops), None):
            term = term_of(each.old)
            governs = each.loops[-1] == outermost and _governs(history, term, outermost)
            found.append(Counter(term, term, outermost, governs, each.when, each.site))
    return found


def _training_loops(facts: Facts) -> set[int]:
    saves = (save for save in facts.of(Save) if any(isinstance(owner(item.value), Optimizer) for item in save.items))
    return {loop for event in (*facts.of(Step), *facts.of(Backward), *saves) for loop in event.at.loops}


def _governs(history: History, term: Term, loop: int) -> bool:
    compared = (side for each in history.comparisons if each.loops[-1] == loop for side in (each.smaller, each.larger))
    terms = [*map(term_of, compared), history.start_of(loop)]
    return any(base == term for each in terms for _, base, _ in history.cases(each, until=frozenset((term,))))


def resumes(run: Trace, facts: Facts, counters: list[Counter]) -> Iterator[Resume]:
    """A number comes from a load, or is read from the name or the folder of a checkpoint that is loaded."""
    history, loads = run.history, facts.of(Load)
    restored = {each.load for each in facts.of(Restore) if isinstance(each.target, Model | Optimizer)}
    restored |= {each.load for each in facts.of(Transfer) if each.restores}
    of_state = [load for load in loads if (load.id in restored or load.items) and not _is_own_copy(facts, load)]
    spelled = [(load, history.spelling(("text", load.path.text))) for load in of_state if load.path]
    for number, counter in enumerate(counters if loads else ()):
        for when, base, offset in history.cases(counter.start, counter.when.on_some_rank):
            sources = history.sources(base)
            from_file = any(history.how(key) in _READERS for key in sources)
            parsed = from_file or is_parsed(history, counter.start)
            own = [load for load in loads if load.id in sources and load.id not in run.samples]
            beside = [load for load, parts in spelled if (parts & sources and parsed) or base in parts]
            for load in _first_ways(own or beside, counter.loop, when):
                entry = history.recipe(base)
                keys = entry[1] if history.how(base) == load.id and isinstance(entry[1], tuple) else None
                is_exact = keys is not None or not (own or from_file or history.how(base) in _ARITHMETIC)
                is_exact |= history.how(base) == RESUMED
                at = replace(load.at, when=when & load.at.when.on_some_rank)
                exact, read = offset if is_exact else None, run.notes.reads.get(base)
                read = read or _parsed_at(history, counter.start, base)
                built = tuple(each for each, given in run.notes.schedules.items() if base in history.sources(given))
                yield Resume(at, load.id, counter.loop, keys, exact, number, counter.governs, counter.site, read, built)


def asked_for(facts: Facts, known: list[Resume]) -> Iterator[Resume]:
    """A template asks for the position, or a load returns it, although no loop is seen to count on from it."""
    for load in (load for load in facts.of(Load) if all(each.load != load.id for each in known)):
        numbers = (item.keys for item in load.items if isinstance(item.value, Plain) and len(item.keys) == 1)
        keys = next((keys for keys in numbers if heuristics.COUNTER_BY_NAME(_COUNTER.fullmatch(str(keys[0])))), None)
        trains = any(before(load.at, step.at) for step in facts.of(Step))
        if trains and any(same_series(save, load) for save in facts.of(Save)):
            yield Resume(replace(load.at, when=load.at.when.on_some_rank), load.id)
        elif trains and keys:
            assumed = (*load.at.assumptions, f"`{keys[0]}` is the position that training goes on from")
            yield Resume(replace(load.at, when=load.at.when.on_some_rank, assumptions=assumed), load.id, keys=keys)


def recounts(run: Trace, facts: Facts, counters: list[Counter], known: list[Resume]) -> Iterator[Recount]:
    history = run.history
    for load in (load for load in facts.of(Load) if all(each.load != load.id for each in known)):
        reads = {term: site for term, site in run.notes.reads.items() if history.how(term) == load.id}
        fresh = [(number, each) for number, each in enumerate(counters) if reads and _is_fresh(history, each, load)]
        kept = {base for value in history.assigned if fresh for _, base, _ in history.cases(term_of(value))}
        for term in sorted(kept & reads.keys(), key=str):
            # As in `if epoch <= done: continue`.
            sides = (side for each in history.comparisons for side in (each.smaller, each.larger))
            keys = history.recipe(term)[1]
            if isinstance(keys, tuple) and not any(term in history.sources(term_of(side)) for side in sides):
                yield from (Recount(load.at, load.id, keys, number, each.site, reads[term]) for number, each in fresh)


def ignored_steps(run: Trace, facts: Facts, counters: list[Counter], known: list[Resume]) -> Iterator[Recount]:
    """A load returns the step, and no loop starts from that or from the state, or tests either."""
    history = run.history
    for load in (load for load in facts.of(Load) if load.series):
        sides = (side for each in history.comparisons for side in (each.smaller, each.larger))
        is_used = any(each.load == load.id and each.loop is not None for each in known)
        if load.at.site and not is_used and not any(load.id in history.sources(term_of(side)) for side in sides):
            fresh = ((number, each) for number, each in enumerate(counters) if _is_fresh(history, each, load))
            yield from (Recount(load.at, load.id, None, number, each.site, load.at.site) for number, each in fresh)


def _is_fresh(history: History, counter: Counter, load: Load) -> bool:
    """A counter that names the checkpoints of a series matters even if it ends no loop."""
    follows = load.at.order < counter.loop and load.at.when.on_some_rank.meets(counter.when)
    return follows and (counter.governs or load.series is not None) and history.is_constant(counter.start)


def is_parsed(history: History, term: Term) -> bool:
    return any(history.how(key) == "int" for key in history.sources(term))


def _parsed_at(history: History, number: Term, base: Term) -> Site | None:
    keys = sorted(history.sources(number) & history.parsed.keys())
    return next((history.parsed[key] for key in keys if history.recipe(key)[1] == base), None)


def _is_own_copy(facts: Facts, load: Load) -> bool:
    """The run has just written the file, to hand its weights to the other ranks."""
    saves = (save for save in facts.of(Save) if same_file(save.final, load.path) and not save.at.loops)
    return any(before(save.at, load.at) and load.at.when.implies(save.at.when.on_some_rank) for save in saves)


def _first_ways(loads: list[Load], loop: int, when: Condition) -> Iterator[Load]:
    """Of the loads that one run makes before the loop, the first."""
    for load in loads:
        runs = load.at.when.on_some_rank
        if load.at.order < loop and when.meets(runs):
            yield load
            when &= ~runs


def progress(run: Trace, facts: Facts, counters: list[Counter]) -> Iterator[Progress]:
    history, seen = run.history, dict[Site | None, int]()
    for save in facts.of(Save):
        start, seen[save.at.site] = seen.get(save.at.site, 0), save.at.order
        around = [(number, each) for number, each in enumerate(counters) if each.loop in save.at.loops]
        own = {term: number for number, each in reversed(around) for term in _forms(each.term)}
        for term, keys, site in _recorded(run, save, start) if own else ():
            cases = {(base, offset) for _, base, offset in history.cases(term, save.at.when, frozenset(own))}
            if len(cases) == 1 and (case := cases.pop())[0] in own:
                yield Progress(save.at, own[case[0]], case[1], keys, history.how(term) == PADDED, site)


def _forms(term: Term) -> list[Term]:
    """Under a test such as `step != 0`, a counter that starts in one of two ways is seen as the other."""
    options = term.options if isinstance(term, Choice) else ()
    return [term, *(term_of(option) for _, option in options if isinstance(option, Obj))]


def _recorded(run: Trace, save: Save, start: int) -> Iterator[tuple[Term, Keys | None, Site | None]]:
    """The entries of a payload, and the parts of its name."""
    for entry in run.notes.entries:
        if entry.save == save.at.site and start < entry.order < save.at.order:
            yield entry.term, entry.keys, entry.site
    yield from ((part, None, None) for part in parts_of(save.final.text if save.final else ""))
