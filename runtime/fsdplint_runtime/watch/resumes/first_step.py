"""What is told and checked at the first step after a load."""

from __future__ import annotations

from collections.abc import Callable
from types import FrameType
from typing import Any

from fsdplint_runtime.watch.resumes import changed, left_out
from fsdplint_runtime.watch.resumes.account import account
from fsdplint_runtime.watch.resumes.contents import Kind
from fsdplint_runtime.watch.resumes.run import Run
from fsdplint_runtime.watch.resumes.start import Start
from fsdplint_runtime.watch.session import Session

_ACCOUNTS_PER_LINE = 3  # a job may go back to its best weights after every epoch


def expect(session: Session, then: Callable[[Run], None]) -> None:
    """Some live object has been restored."""

    def first(optimizer: Any, user: FrameType) -> bool:
        memory = session.memory
        start, memory.start = memory.start, Start()
        if any(read.used for read in start.reads):
            run = Run.of(memory, start, optimizer, user)
            then(run)
            _tell(session, run)
            _check(session, run, optimizer)
        return True

    session.steps.before("first step", first)


def _tell(session: Session, run: Run) -> None:
    counts, line = session.memory.counts, ("account", run.main.at.site)
    counts[line] += 1
    session.tally.followed += 1
    if session.is_first_rank and counts[line] <= _ACCOUNTS_PER_LINE:
        session.reporter.tell(account(session.memory, run))


def _check(session: Session, run: Run, optimizer: Any) -> None:
    memory = session.memory
    fresh = list(left_out.schedulers(memory, run))
    for scheduler, note in fresh:
        note.meant = left_out.is_new_on_purpose(run, scheduler, note)
    if not run.resumes:
        return
    changed.check(session, run, optimizer)
    if run.position is None:
        return
    if memory.model_only and not run.standing.has_moments:
        session.advise([memory.model_only], "FSDP309")
        return
    session.advise(left_out.scaler(memory, run), "FSDP308")
    # With a restored optimizer, the scheduler's own step shows the fault by its rate.
    for scheduler, note in () if run.start.restored(Kind.OPTIMIZER) or run.standing.has_moments else fresh:
        note.if_stepped = session.reporter.judge(left_out.schedule(run, scheduler, note), ["FSDP303"])
    _check_optimizers(session, run)


def _check_optimizers(session: Session, run: Run) -> None:
    empty = {id(each) for each, note in session.memory.optimizers.items() if not note.stepped and not each.state}
    if not run.standing.has_moments:
        empty.add(id(run.optimizer()))
    steps_left = len(empty) + len(run.start.objects)

    def stepped(optimizer: Any, _: FrameType) -> bool:
        nonlocal steps_left
        session.advise(left_out.optimizer(session.memory, run, optimizer, id(optimizer) not in empty), "FSDP308")
        empty.discard(id(optimizer))
        steps_left -= 1
        return not empty or not steps_left

    session.steps.after("optimizers", stepped)
