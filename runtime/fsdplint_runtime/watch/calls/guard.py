"""The guard's loads and saves. It checks each state itself, so only what the job does around them is followed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from fsdplint_runtime import private
from fsdplint_runtime.live.paths import spell
from fsdplint_runtime.live.payload import Role, search
from fsdplint_runtime.watch.calls import loaders, loads, training
from fsdplint_runtime.watch.calls.files import file_name
from fsdplint_runtime.watch.probes import FIRST_SAVES, Call, Steps, probe
from fsdplint_runtime.watch.resumes import contents, next_saves
from fsdplint_runtime.watch.resumes.start import Read
from fsdplint_runtime.watch.session import Session
from fsdplint_runtime.watch.variables import CHECKPOINTER

_STEP = ("step",)  # a Checkpointer's, which counts as an entry unless the state has one of that name


@probe("fsdplint_runtime.loading:load", calls_per_line=FIRST_SAVES)
def state_loaded(session: Session, call: Call) -> Steps:
    state, path = call.argument(0, "state"), call.argument(1, "path")
    yield
    if call.error is None:
        missing = set(call.result.missing)
        given = {key: value for key, value in state.items() if spell((key,)) not in missing}
        _restored(session, call, file_name(path) or str(path), given)


@probe(f"{CHECKPOINTER}.resume", calls_per_line=FIRST_SAVES)
def job_resumed(session: Session, call: Call) -> Steps:
    yield
    checkpointer = call.receiver
    if call.error is None and checkpointer._resumed is not None:
        read = _restored(session, call, str(checkpointer._root.path_of(call.result)), dict(checkpointer._state))
        read.numbers.setdefault(_STEP, call.result)


@probe("fsdplint_runtime.saving:save")
def state_saved(session: Session, call: Call) -> Steps:
    yield
    _saved(session, call, str(call.argument(1, "path")), call.argument(0, "state"), {})


# `after_step` comes at every step, and is left as it is.
@probe(f"{CHECKPOINTER}._save", in_guard=True)
def step_saved(session: Session, call: Call) -> Steps:
    checkpointer, step = call.receiver, call.argument(2, "step")
    yield
    _saved(session, call, str(checkpointer._root.path_of(step)), checkpointer._state, {_STEP: step})


def _restored(session: Session, call: Call, path: str, state: dict[str, Any]) -> Read:
    """What lies within an object of the user's is restored by the user's code, which is watched."""
    for found in search(state):
        value = private.wrappers.unwrap(found.value)[0]
        if note := session.memory.schedulers.get(value):
            note.restored = True
        elif found.role is Role.OPTIMIZER and not found.place.objects:
            training.note_restored(session, call, value)
        elif not found.place.objects:
            loaders.check_iterator(session, call, value)
    return loads.restored_unseen(session, call, path, state)


def _saved(session: Session, call: Call, path: str, state: Mapping[Any, Any], step: next_saves.Numbers) -> None:
    session.tally.saves += 1
    session.memory.counts[line := ("guard's save", call.site)] += 1
    if (run := session.memory.resumed) and call.error is None and session.memory.counts[line] <= FIRST_SAVES:
        session.advise(next_saves.progress(run, call, path, step | contents.numbers(dict(state))), "FSDP310")
