"""The saves and generator calls that show what came of a load."""

from __future__ import annotations

import os
from types import FrameType
from typing import Any

import torch

from fsdplint_rules.facts import Load, Sink
from fsdplint_rules.facts.resumes import Resume, SharedGenerator, Swallowed
from fsdplint_runtime.watch import source
from fsdplint_runtime.watch.calls import dcp
from fsdplint_runtime.watch.calls.files import file_name
from fsdplint_runtime.watch.peers import digest
from fsdplint_runtime.watch.probes import FIRST_SAVES, FIRST_STEPS, Call, Steps, at, probe
from fsdplint_runtime.watch.resumes import contents, next_saves, swapped
from fsdplint_runtime.watch.resumes.contents import Kind
from fsdplint_runtime.watch.resumes.run import LOAD, Run
from fsdplint_runtime.watch.session import Session


def follow(session: Session, run: Run) -> None:
    session.memory.resumed = run if run.resumes else None


def loaded(session: Session, call: Call) -> None:
    if call.direct and session.peers:
        session.patcher.arm(generator_set)


def load_failed(session: Session, call: Call, path: str) -> None:
    if handlers := source.handlers_of(call.chain):
        events = [Load(call.at, LOAD, Sink.TORCH), Resume(call.at, LOAD), Swallowed(at(handlers[-1]), LOAD)]
        session.memory.failed_loads[path] = events


@probe("torch:save", "torch.distributed.checkpoint:save", calls_per_line=FIRST_SAVES)
def state_saved(session: Session, call: Call) -> Steps:
    memory, pickles = session.memory, call.name == "torch.save"
    payload = call.argument(0, "obj" if pickles else "state_dict")
    path = file_name(call.argument(1, "f")) if pickles else dcp.path_of(call)
    if not isinstance(payload, dict):
        return
    swapped.check(session, call, payload)
    if path is None or not call.direct:
        return
    path = os.path.abspath(path)
    # That the file was this job's checkpoint shows only now, when a run that started over replaces it.
    for events in (events for failed, events in memory.failed_loads.items() if path.startswith(failed)):
        kinds = {contents.kind_of(value) for _, value in contents.parts(payload)}
        session.advise(events if Kind.OPTIMIZER in kinds and memory.last_step else [], "FSDP309")
    if run := memory.resumed:
        numbers = contents.numbers(payload)
        session.advise(next_saves.progress(run, call, path, numbers), "FSDP310")
        session.advise(next_saves.best(run, call, path, numbers), "FSDP308")
        session.advise(next_saves.averages(run, call, payload), "FSDP308")
        session.advise(next_saves.in_place(run, call, path), "FSDP207")
    yield


# Activation checkpointing sets the state at every step.
@probe("torch:set_rng_state", calls=FIRST_STEPS, armed=False)
def generator_set(session: Session, call: Call) -> Steps:
    """A generator's state holds its seed. Rank 0's own seed comes back on a rank that had been given another."""
    before, peers = torch.initial_seed(), session.peers
    yield
    seed, where, key = torch.initial_seed(), call.at, f"generator/{digest(call.site)}"
    if call.error or not call.direct or peers is None:
        return

    def look(_optimizer: Any, _user: FrameType) -> bool:
        if torch.initial_seed() == seed and peers.reachable and peers.get(key) == seed:
            session.advise([SharedGenerator(where)], "FSDP110")
        return True

    if peers.rank == 0 and seed == before:
        peers.put(key, seed)
    elif peers.rank == 1 and seed != before:
        session.steps.after(key, look)
