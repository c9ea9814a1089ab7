from collections.abc import Iterator

from fsdplint_rules.facts import At, Facts, Load, Optimizer, Restore, Save
from fsdplint_rules.facts.models import Backward
from fsdplint_rules.facts.resumes import Draw, Progress, Recount, Reposition, Skip
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Fix, MoveAfter
from fsdplint_rules.payloads import same_series
from fsdplint_rules.repairs.parts import rewrite
from fsdplint_rules.resuming import Resumed, resumes
from fsdplint_rules.timeline import before, same, together, where_they_part

_OWN_FILE = "the resume is given a checkpoint that this loop wrote"


def check(facts: Facts) -> Iterator[Hit]:
    for run in resumes(facts):
        if run.resume.governs and run.resume.offset is not None:
            yield from _off_by_one(run, run.resume.offset)
    for skip in facts.of(Skip):
        if skip.every_epoch:
            yield Hit("every-epoch", skip.at)
    yield from _recounts(facts)
    yield from _stale_iterators(facts)


def _off_by_one(run: Resumed, offset: int) -> Iterator[Hit]:
    resume = run.resume
    steps = [step.at for step in run.steps if isinstance(step.value, Optimizer)]
    saves = [each for each in run.facts.of(Progress) if (each.counter, each.keys) == (resume.counter, resume.keys)]
    # Exports and other files are named after the step too.
    unread = [save.at for save in run.facts.of(Save) if all(save is not each for each in run.saves)]
    saves = [each for each in saves if each.at not in unread]
    if not steps or not saves:
        return
    passes = [each.at for each in run.facts.of(Backward) if run.in_loop(each.at)]
    unit = "epoch" if all(at.loops[-1] != resume.loop for at in (*passes, *steps)) else "step"
    places = [(each, _place(run, each.at, steps)) for each in saves if run.in_loop(each.at)]
    # A program that saves within an epoch too can tell the two apart, and one that skips batches can finish the epoch.
    within = any(place == "within" for _, place in places) or any(run.facts.of(Skip))
    for progress, place in places:
        ahead = offset + progress.offset - (place == "after")
        repeats = ahead < 0 and place == "after" and not within
        if place is not None and (ahead > 0 or repeats):
            notes = ((progress.site or progress.at.site, "the position is saved here"), *run.notes())
            fix = rewrite(resume.read, "{0} + 1", "subscript") if resume.read and ahead == -1 else None
            yield Hit(
                "repeated" if repeats else "cut-short" if place == "within" else "skipped",
                run.at,
                {"unit": unit},
                resume.read,
                notes,
                warning=unit == "step" or place == "within",
                fix=Fix("Start one later; the job then makes one round less", (fix,)) if fix else None,
                assumptions=() if any(map(run.is_read_back, run.saves)) else (_OWN_FILE,),
            )


def _place(run: Resumed, save: At, steps: list[At]) -> str | None:
    """Where a save lies in the round, against the optimizer's steps."""
    inner = save.loops[save.loops.index(run.resume.loop) + 1 :] if run.resume.loop in save.loops else ()
    if any(loop in step.loops for loop in inner for step in steps):
        return "within"
    sides = {"after" if step.order < save.order else "before" for step in steps if together(step.when, save.when)}
    return sides.pop() if len(sides) == 1 else None


def _recounts(facts: Facts) -> Iterator[Hit]:
    """Without the optimizer's state, it is fine-tuning; but not if the run adds to the series that it has read."""
    for event in facts.of(Recount):
        saves = [each for each in facts.of(Progress) if (each.counter, each.keys) == (event.counter, event.keys)]
        newest = next((load for load in facts.of(Load) if load.id == event.load and load.series), None)
        if newest:
            own = [save.at for save in facts.of(Save) if same_series(save, newest)]
            saves = [each for each in saves if each.at in own]
        restores = (each for each in facts.of(Restore) if each.load == event.load)
        if saves and (newest or any(isinstance(each.target, Optimizer) for each in restores)):
            notes = (
                (event.counted, "this counts from the start in every run"),
                (saves[0].site or saves[0].at.site, "the position is saved here"),
            )
            yield Hit("step-ignored" if newest else "ignored", event.at, site=event.read, notes=notes, warning=True)


def _stale_iterators(facts: Facts) -> Iterator[Hit]:
    restores: list[Restore | Reposition] = [*facts.of(Restore), *facts.of(Reposition)]
    for draw in facts.of(Draw):
        for restore in restores if draw.made and draw.at.loops else ():
            between = draw.made and before(draw.made, restore.at) and before(restore.at, draw.at)
            if draw.made and between and same(restore.target, draw.loader):
                moved, anchor = where_they_part(draw.made, restore.at)
                message = "Make the iterator after the load; the resumed run then reads other batches"
                yield Hit(
                    "iterator",
                    draw.made,
                    notes=((restore.at.site, "the loader's position is restored here"),),
                    warning=draw.loader.kind == "object",
                    fix=Fix(message, (MoveAfter(moved, anchor),)) if moved and anchor else None,
                )
