"""Data loaders that are brought back to a position: torchdata's by its state, and Accelerate's by skipping."""

from __future__ import annotations

import weakref
from collections import Counter
from types import FrameType
from typing import Any

from fsdplint_rules.facts import Restore, Stateful
from fsdplint_rules.facts.resumes import Draw, Skip
from fsdplint_runtime import private
from fsdplint_runtime.watch import frames, source
from fsdplint_runtime.watch.probes import FIRST_SAVES, Call, Steps, at, probe
from fsdplint_runtime.watch.session import Session


@probe(f"{private.torchdata.STATEFUL_LOADER}.__iter__", calls=FIRST_SAVES)
def iterator_made(session: Session, call: Call) -> Steps:
    yield
    if call.error is None:
        session.memory.iterators[call.receiver] = (call.at, weakref.ref(call.result))


@probe(f"{private.torchdata.STATEFUL_LOADER}.load_state_dict", calls_per_line=FIRST_SAVES)
def loader_restored(session: Session, call: Call) -> Steps:
    yield
    if call.error is None and call.argument(1, "state_dict"):
        check_iterator(session, call, call.receiver)


def check_iterator(session: Session, call: Call, restored: object) -> None:
    """The position reaches only the iterators that are made after the load."""
    found = session.memory.iterators.get(restored)
    if found is None or found[1]() is None:
        return
    (made, iterator), loader = found, Stateful(id(restored), "data loader")
    restore, given = Restore(call.at, loader), private.torchdata.batches_given(iterator())

    def look(_: Any, user: FrameType) -> bool:
        if iterator() is not None and private.torchdata.batches_given(iterator()) > given:
            drawn = at(frames.site_of(user), loops=source.loop_ids(frames.chain_of(user)))
            session.advise([restore, Draw(drawn, loader, made)], "FSDP310")
        return True

    session.steps.before(("iterator", loader.id), look)


@probe("accelerate.accelerator:Accelerator.skip_first_batches", calls_per_line=FIRST_SAVES)
def batches_skipped(session: Session, call: Call) -> Steps:
    whole, count = call.argument(1, "dataloader"), call.argument(2, "num_batches")
    yield
    if call.error is None and call.direct and isinstance(count, int) and count > 0:
        skips = session.memory.skips[whole] = session.memory.skips.get(whole) or {}
        session.memory.shortened[call.result] = (call.at, skips.setdefault(count, Counter()))
        session.patcher.extend(pass_started, type(call.result), "__iter__")


@probe(calls=FIRST_SAVES, armed=False)
def pass_started(session: Session, call: Call) -> Steps:
    if found := session.memory.shortened.get(call.receiver):
        skipped, passes = found
        passes[call.site] += 1
        if passes[call.site] == 2:
            session.advise([Skip(skipped, every_epoch=True)], "FSDP310")
    yield
