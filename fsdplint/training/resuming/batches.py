"""Where a resumed run takes its batches from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from fsdplint.interpreter import classes
from fsdplint.interpreter.history import History, term_of
from fsdplint.interpreter.values import NONE, PLAIN, Const, Contents, Func, Obj, Role, Value, atoms
from fsdplint.syntax import ir
from fsdplint.training import facts as described
from fsdplint.training.invocation import Invocation, effect
from fsdplint.training.resuming.counters import is_parsed
from fsdplint.training.resuming.notes import Skipped
from fsdplint.training.trace import Trace
from fsdplint_rules.conditions import Condition, spelled_out
from fsdplint_rules.facts import At, Facts, Stateful, Step
from fsdplint_rules.facts.resumes import Draw, Reposition, Resume, Skip
from fsdplint_rules.places import Site

_LOADER = "torch.utils.data.DataLoader"


@dataclass(slots=True, eq=False)
class Batches(Role):
    """An iterator of a loader."""

    loader: Stateful
    made: At
    tracked = False
    is_data = True

    def contents(self) -> Contents:
        return PLAIN


def iterator(run: Trace, source: Value, site: Site) -> Value | None:
    loader = _loader(run, source)
    if loader is None or (isinstance(source, Obj) and source.cls and not _reads_position_at_once(run, source)):
        return None
    return Obj(run.number(), role=Batches(loader, run.at(site)), born=run.pc)


def drawn(run: Trace, source: Obj) -> None:
    if isinstance(source.role, Batches):
        run.emit(Draw(run.at(None), source.role.loader, source.role.made))
    elif loader := _loader(run, source):
        run.emit(Draw(run.at(None), loader))


def repositioned(run: Trace, source: Obj, site: Site) -> None:
    if source.cls and classes.find(run, source.cls, "__iter__") and (loader := _loader(run, source)):
        run.emit(Reposition(run.at(site), loader))


def _loader(run: Trace, value: Value) -> Stateful | None:
    found = described.stateful(run, value) if isinstance(value, Obj) and value.role is None else None
    return found if found and found.kind != "gradient scaler" else None


def _reads_position_at_once(run: Trace, loader: Obj) -> bool:
    """A generator waits for its first `next`, and a loader that is its own iterator sees any later load."""
    method, restore = (loader.cls and classes.find(run, loader.cls, name) for name in ("__iter__", "load_state_dict"))
    if not isinstance(method, Func) or not isinstance(restore, Func):
        return method is None
    code = method.function.code()
    itself = any(isinstance(each, ir.Return) and isinstance(each.value, ir.Name) for each in code.body)
    shared = method.function.words & restore.function.words & restore.scope.rebound
    return not code.yields and not itself and bool(shared)


@effect
def skip_batches(run: Trace, call: Invocation) -> Value:
    result = Obj(run.number(), kind=_LOADER, source=call.site, born=run.pc, made_of=PLAIN)
    loader, count = (slot.value if slot else NONE for slot in map(call.slot, ("loader", "count")))
    run.notes.skips.append(Skipped(run.at(call.site), loader, count, result, len(run.frames)))
    return result


def skips(run: Trace, facts: Facts, resumes: list[Resume]) -> Iterator[Skip]:
    for each in run.notes.skips:
        ways = (_is_made_again, _is_kept, _replaces_loader)
        yield Skip(each.at, any(way(run.history, each) for way in ways))
    for resume in resumes:
        yield from _by_hand(run.history, facts, resume)


def _epochs(history: History, skipped: Skipped) -> Iterator[tuple[int, Condition]]:
    """Each loop around one that goes through the shortened loader, and when that one does."""
    for loop in history.loops.values():
        for when, base, _ in history.cases(term_of(loop.part(-1)), loop.when) if loop.outer else ():
            if history.how(base) == term_of(skipped.result):
                yield loop.outer[-1], when


def _is_kept(history: History, skipped: Skipped) -> bool:
    """It is made before the epochs, and each of them goes through it."""
    assigned = (each for each in history.updates if each.order > skipped.at.order)
    moved = any(skipped.result in atoms(value or NONE) for each in assigned for value in (each.old, each.new))
    epochs = ((loop, when) for loop, when in _epochs(history, skipped) if loop not in skipped.at.loops)
    return not moved and any(not _is_tested(history, loop, when) for loop, when in epochs)


def _is_made_again(history: History, skipped: Skipped) -> bool:
    at = skipped.at
    epochs = ((loop, when) for loop, when in _epochs(history, skipped) if loop in at.loops)
    return any(not _varies(history, loop, at.when & when, skipped.count, at.order) for loop, when in epochs)


def _replaces_loader(history: History, skipped: Skipped) -> bool:
    """`loader = skip_first_batches(loader, n)` in the first epoch lasts into the later ones."""
    for loop, _ in _epochs(history, skipped):
        updates = [each for each in history.updates if loop in each.loops]
        replaced = any(each.old is skipped.loader and each.new is skipped.result for each in updates)
        earlier = [each.new for each in updates if each.order < skipped.at.order]
        renewed = any(set(atoms(new)) & set(atoms(skipped.loader)) for new in earlier)
        put_back = any(skipped.result in atoms(each.old or NONE) for each in updates)
        if replaced and not renewed and not put_back and history.loops[loop].depth == skipped.depth:
            return True
    return False


def _by_hand(history: History, facts: Facts, resume: Resume) -> Iterator[Skip]:
    """`if index < trained: continue`."""
    for compared in (each for each in history.comparisons if resume.loop in each.loops[:-1]):
        inner, count = compared.loops[-1], term_of(compared.larger)
        if compared.smaller is not history.loops[inner].part(0) or history.start_of(inner) is None:
            continue
        steps = [spelled_out(step.at.when & resume.at.when) for step in facts.of(Step) if inner in step.at.loops]
        is_saved = resume.load in history.sources(count) or is_parsed(history, count)
        if is_saved and any(not compared.holds.tests.isdisjoint(when.tests) for when in steps):
            always = all(when.implies(~compared.holds) for when in steps)
            same = not _varies(history, compared.loops[-2], compared.when, compared.larger, compared.order)
            at = At(compared.site, compared.when & resume.at.when, compared.order, entry=resume.at.entry)
            yield Skip(at, always and same)


def _is_tested(history: History, loop: int, when: Condition) -> bool:
    return any(test.level > history.loops[loop].level for test in spelled_out(when).tests)


def _varies(history: History, loop: int, when: Condition, count: Value, order: int) -> bool:
    """Whether a later round of the loop may skip another number of batches, or none."""
    own = history.sources(term_of(history.loops[loop].element)) - history.sources(history.start_of(loop))
    updates = [each for each in history.updates if loop in each.loops and each.old is not None]
    reset = any(each.old is count or (isinstance(each.new, Const) and each.order > order) for each in updates)
    chosen = any(_is_tested(history, loop, case) for case, _, _ in history.cases(term_of(count)))
    return reset or chosen or _is_tested(history, loop, when) or bool(own & history.sources(term_of(count)))
