"""`Checkpointer`."""

from __future__ import annotations

import contextlib
import logging
import os
import sys
from collections.abc import Iterable, MutableMapping
from datetime import timedelta
from os import PathLike
from typing import Any

from fsdplint_runtime import loading, private, saving
from fsdplint_runtime.checkpointing.accumulation import Accumulation
from fsdplint_runtime.checkpointing.background import Background
from fsdplint_runtime.checkpointing.gate import Gate
from fsdplint_runtime.checkpointing.root import Root
from fsdplint_runtime.checkpointing.schedule import Schedule, is_count
from fsdplint_runtime.checkpointing.signals import USUAL, Listener
from fsdplint_runtime.checkpointing.staging import Buffer
from fsdplint_runtime.coordination.coordinator import Coordinator
from fsdplint_runtime.coordination.failures import Failure
from fsdplint_runtime.coordination.rendezvous import rendezvous
from fsdplint_runtime.coordination.store import Channel
from fsdplint_runtime.errors import CheckpointError, Damaged, explain, listing, warn
from fsdplint_runtime.live.survey import Survey
from fsdplint_runtime.preflighting import preflight
from fsdplint_runtime.storage import locations, sharded_writer
from fsdplint_runtime.storage.places import new_token

logger = logging.getLogger("fsdplint")

_open: dict[Checkpointer, int] = {}  # with the id of the process that made each


class Checkpointer:
    """Saves `state` under `root` as training goes on, resumes from there, and stops the job in time for a pre-emption.

    Every rank makes one, after `init_process_group`, and makes the same calls. `root` is a path or an fsspec URL.
    `every` is a number of steps or a `timedelta`. `keep` is how many checkpoints stay; None deletes nothing. With
    `background`, training goes on as soon as the state is copied. A rank waits `timeout` seconds for another.
    """

    def __init__(
        self,
        state: MutableMapping[Any, Any],
        root: str | PathLike[str],
        *,
        every: int | timedelta | None = None,
        keep: int | None = None,
        background: bool = True,
        signals: Iterable[int] = USUAL,
        timeout: float = 300,
    ) -> None:
        if not (keep is None or is_count(keep)):
            raise ValueError(f"keep must be at least 1, or None to keep every checkpoint, not {keep!r}")
        self._state, self._schedule, self._keep, self._timeout = state, Schedule(every), keep, timeout
        self._in_background = bool(background)
        self._channel, self._listener = Channel.of_job(), Listener(signals)
        with contextlib.ExitStack() as undo, Coordinator("Checkpointer", timeout, self._channel) as coordinator:
            undo.callback(self._listener.stop)
            settings = {"every": self._schedule.every, "keep": keep, "background": self._in_background}
            rendezvous(coordinator, (), self._start, path=root, **settings)
            self._root = Root(locations.locate(root))
            # The store outlives a restart, so each Checkpointer has keys that no other has had.
            token, self._newest = coordinator.lead("looking at the root", lambda: (new_token(), self._look()))
            undo.pop_all()
        self._own_channel = self._channel.beside(token)
        self._gate, self._buffer = Gate(self._own_channel, timeout), Buffer()
        self._background = Background(speaks=self._channel.rank == 0)
        self._accumulation = Accumulation()
        self._unread = self._newest  # another job's, until this one has resumed from it
        self._resumed: int | None = None  # until the first save
        self._owes_preflight = False
        self._damaged: set[int] = set()
        _open[self] = os.getpid()

    def resume(self) -> int:
        """Restore the newest sound checkpoint, and return its step.

        A damaged one is named, passed over and kept. With none at all, this runs `preflight` and returns 0. With only
        damaged ones it raises.
        """
        with self._call("resume") as coordinator:
            rendezvous(coordinator, self._state)
            coordinator.each("finishing the last save", self._background.join)
            step, passed_over, remarks = self._restore_newest(coordinator)
            if step is None:
                (self._owes_preflight,) = coordinator.meet("checking the state", lambda: (self._is_on_meta(),), _any_of)
                if others := coordinator.lead("looking at the root", self._root.others_checkpoints):
                    remarks.append(
                        f"Starting from step 0: {self._root.path} has {listing(others)}, but only a name such as "
                        f"{self._root.path_of(500).name} is resumed from."
                    )
            elif self._schedule.every is not None:  # or else its first save, perhaps the last chance, would show it
                coordinator.lead("trying a write", self._root.require_writable)
        for damaged, reason in passed_over.items():
            warn(f"Resumed from step {step}. {self._root.path_of(damaged)} was passed over, and is kept: {reason}")
        for message in remarks:
            warn(message)
        if step is not None:
            self._say("resumed from %s", self._root.path_of(step))
        elif not self._owes_preflight:
            preflight(self._state, self._root.path, timeout=self._timeout)
        self._resumed, self._newest, self._unread = step, step, None
        self._schedule.start_at(step or 0)
        return step or 0

    def after_step(self, step: int) -> bool:
        """Save if `every` says so, and raise an earlier save's failure. Otherwise no rank waits for another.

        After a signal on any rank, all ranks save at one step, wait until that is stored, and get True. A save that
        falls between two micro-batches is put off until the optimizer has stepped.
        """
        schedule, step = self._schedule, self._checked(step)
        if schedule.stopped:
            return True
        # A job that forgot to resume learns of it now, and not at its first save.
        unresumed = schedule.step is None and self._unread is not None
        schedule.advance(step)
        self._accumulation.note_call()
        self._listener.renew()
        if self._owes_preflight:
            self._owes_preflight = False
            preflight(self._state, self._root.path, timeout=self._timeout)
        wanted = bool(self._listener.heard or self._background.error or self._is_time())
        if not (self._gate.meets(wanted, alert=self._background.is_busy) or schedule.owed or unresumed):
            return False
        with self._call("after_step") as coordinator:
            rendezvous(coordinator, self._state, step=step)
            remarks = self._act(coordinator, step)
        for message in remarks:
            warn(message)
        return schedule.stopped

    def save(self, step: int) -> None:
        """Start a save now, and return once the state is copied. An earlier one is finished first."""
        step = self._checked(step)
        with self._call("save") as coordinator:
            rendezvous(coordinator, self._state, step=step)
            earlier, remarks = self._outcome(coordinator)
            if earlier:
                coordinator.fail(earlier)
            self._require_newest(coordinator, step)
            remarks += self._save(coordinator, step)
        for message in remarks:
            warn(message)

    def wait(self) -> None:
        """Return when no save is in flight, or raise its failure."""
        error, remarks = self._background.take()
        for message in remarks:
            warn(message)
        if error:
            raise error

    def steps(self) -> list[int]:
        """Those of the complete checkpoints, the oldest first. It neither waits nor communicates."""
        return sorted(step for step in self._root.complete() if step not in self._damaged)

    def close(self) -> None:
        """Wait, and put the signal handlers back."""
        self._close(failing=False)

    def __enter__(self) -> Checkpointer:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, traceback: object) -> None:
        self._close(failing=error is not None and not (isinstance(error, SystemExit) and not error.code))

    def _restore_newest(self, coordinator: Coordinator) -> tuple[int | None, dict[int, str], list[str]]:
        """Its step, why each later one was passed over, and what else deserves a warning."""
        passed_over: dict[int, str] = {}
        candidates = self._root.candidates()
        while (step := coordinator.lead("finding a checkpoint", lambda: next(candidates, None))) is not None:
            try:
                coordinator.lead("finding a checkpoint", lambda: self._root.require_files(step))
                return step, passed_over, loading.restore(coordinator, self._state, self._root.place(step), True)
            except Damaged as error:
                passed_over[step] = str(error)
                self._damaged.add(step)
        if passed_over:
            text = f"Every checkpoint in {self._root.path} is damaged, and none was deleted:"
            coordinator.fail(CheckpointError("\n".join((text, *passed_over.values()))))
        return None, {}, []

    def _act(self, coordinator: Coordinator, step: int) -> list[str]:
        """The ranks have met after a step, because of what any of them knows."""

        def reasons() -> tuple[object, ...]:
            failed = self._background.error is not None
            return self._listener.heard, self._is_time(), failed, self._accumulation.is_under_way(self._state)

        heard, timed, failed, too_soon = coordinator.meet("agreeing", reasons, _any_of)
        if too_soon and (heard or not failed):
            self._schedule.owed |= bool(heard or timed)  # now all ranks know, and none passes the optimizer's step
            self._require_newest(coordinator, step)
            return []
        earlier, remarks = self._outcome(coordinator)
        (heard,) = coordinator.meet("agreeing", lambda: (self._listener.heard,), _any_of)
        if earlier and (too_soon or not heard):
            coordinator.fail(earlier)
        self._require_newest(coordinator, step)
        if self._schedule.owed or timed or heard:
            self._schedule.note_save()  # a job that catches a refusal is not asked again at every step
            remarks += self._save(coordinator, step)
            (heard,) = coordinator.meet("agreeing", lambda: (self._listener.heard,), _any_of)
        if heard:
            error, more = self._outcome(coordinator)
            if error:
                coordinator.fail(error)
            remarks += [*more, *([str(earlier)] if earlier else ())]
            self._listener.heard, self._schedule.stopped = None, True
            self._say("stopping at step %d, after %s", step, heard.name)
        return remarks

    def _close(self, failing: bool) -> None:
        """A job that is failing keeps its own error. The save's has been logged."""
        if self not in _open:
            return
        try:
            self._background.join()
            if self._resumed is not None and self._channel.rank == 0 and not failing:
                # The job before may have been killed between its last commit and the deletions that follow it.
                with contextlib.suppress(CheckpointError, OSError):
                    self._root.tidy(self._resumed, self._keep, self._damaged, writes=False)
            self._gate.leave(linger=not failing)
            self._buffer.release()
        finally:
            del _open[self]
            self._listener.stop()
            self._accumulation.close()
        if not failing:
            self.wait()

    def _start(self) -> None:
        saving.vet(self._state, "sharded")
        if not isinstance(self._state, MutableMapping):
            raise CheckpointError(f"the state must be a dict that can change, not a {type(self._state).__name__}")
        self._listener.start()

    def _look(self) -> int | None:
        self._root.require_usable()
        return next(self._root.complete(), None)

    def _checked(self, step: int) -> int:
        self._require_open()
        return self._schedule.checked(step)

    def _require_open(self) -> None:
        if self not in _open:
            raise CheckpointError("this Checkpointer is closed")

    def _call(self, name: str) -> Coordinator:
        self._require_open()
        if Channel.of_job().size != self._channel.size:
            raise CheckpointError(f"`{name}` needs the process group that was there when the Checkpointer was made")
        return Coordinator(name, self._timeout, self._channel)

    def _is_on_meta(self) -> bool:
        """Then its first weights are yet to be loaded, and the preflight waits for the first step."""
        return any(weight.held.is_meta for _, layout in Survey(self._state).models for weight in layout.weights)

    def _is_time(self) -> bool:
        """By rank 0's clock."""
        return self._channel.rank == 0 and self._schedule.time_is_up

    def _outcome(self, coordinator: Coordinator) -> tuple[CheckpointError | None, list[str]]:
        """Of the save in flight. All ranks get an error, or none does."""
        (failure,) = coordinator.meet("finishing the last save", lambda: (self._background.failure(),), _any_of)
        own, remarks = self._background.take()
        return own or (failure and failure.error()), remarks

    def _require_newest(self, coordinator: Coordinator, step: int) -> None:
        """The next resume would take a later checkpoint for this run's, and drop all that is trained from here on."""

        def look() -> None:
            sound = (each for each in self._root.complete() if each not in self._damaged)
            if later := [each for each in sound if each > step or each == step == self._unread]:
                raise CheckpointError(
                    f"the job is at step {step}, but {self._root.path} already has "
                    f"{listing(self._root.path_of(each).name for each in later)}. Go on from the step that `resume()` "
                    "returns; or, to go back, move them away or use another root."
                )

        if self._newest is not None and (step < self._newest or step == self._unread):
            coordinator.lead("looking at the root", look)

    def _save(self, coordinator: Coordinator, step: int) -> list[str]:
        survey, findings = coordinator.each("checking the state", lambda: saving.checked(self._state))
        snapshot, rng = saving.capture(coordinator, survey, rng=True, finite=True)

        def copy() -> sharded_writer.Share:
            share = sharded_writer.Share(snapshot, rng, coordinator.rank, coordinator.size)
            if self._in_background:
                share.tensors = self._buffer.copies(share.tensors)
            return share

        share, remarks = coordinator.each("copying the state", copy), list(map(explain, findings))
        self._newest, self._resumed, self._unread = step, None, None
        if self._in_background:
            self._background.start(step, lambda: self._store(share, step))
        else:
            remarks += self._store(share, step)
        self._schedule.note_save()
        return remarks

    def _store(self, share: sharded_writer.Share, step: int) -> list[str]:
        """On a channel of its own, as the job may call `save` or `export` in the meantime."""

        def tidy() -> list[str]:
            try:
                self._root.tidy(step, self._keep, self._damaged, writes=True)
            except (CheckpointError, OSError) as error:
                return [f"Step {step} is saved, but what is older was not all deleted: {Failure.of(error).message}"]
            return []

        with Coordinator("save", self._timeout, self._own_channel) as coordinator:
            coordinator.each("starting", lambda: None)
            place = self._root.place(step)
            remarks = saving.store(
                coordinator, place, "sharded", lambda attempt: sharded_writer.write_share(coordinator, share, attempt)
            )
            self._damaged.discard(step)
            self._say("saved %s", self._root.path_of(step))
            return remarks + coordinator.lead("deleting older checkpoints", tidy)

    def _say(self, text: str, *values: object) -> None:
        if self._channel.rank == 0:
            logger.info(f"fsdplint: {text}", *values)


def _any_of(reports: list[tuple[Any, ...]]) -> tuple[Any, ...]:
    """For each thing that the ranks report, the first that is true, or None."""
    return tuple(next(filter(None, each), None) for each in zip(*reports, strict=True))


def _close_all() -> None:
    """For a job that ends without `close`. A loader's worker ends this way too, with copies of its rank's objects."""
    for checkpointer in [each for each, process in _open.items() if process == os.getpid()]:
        try:
            checkpointer._close(failing=hasattr(sys, "last_value"))
        except CheckpointError:
            private.interpreter.fail_at_exit()


private.interpreter.before_threads_end(_close_all)
