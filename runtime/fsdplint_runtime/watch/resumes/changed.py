"""Trained parameters that do not have their saved values at the first step."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from types import FrameType
from typing import Any

from torch import Tensor

from fsdplint_rules.facts.resumes import Overwritten, Unloaded, Unsaved
from fsdplint_runtime import private
from fsdplint_runtime.live.inspection import parameters
from fsdplint_runtime.watch import trained
from fsdplint_runtime.watch.probes import at
from fsdplint_runtime.watch.resumes.contents import Kind
from fsdplint_runtime.watch.resumes.run import Run
from fsdplint_runtime.watch.resumes.samples import Sample, sample
from fsdplint_runtime.watch.resumes.start import Weights
from fsdplint_runtime.watch.session import Session

_COMPARED = 16  # parameters


@dataclass(frozen=True)
class _Restored:
    name: str
    parameter: Tensor
    by: Weights
    lacking: bool  # no load had it


def check(session: Session, run: Run, optimizer: Any) -> None:
    # A schedule-free optimizer moves the weights itself, in `train()` and `eval()`.
    if hasattr(optimizer, "eval") or not run.is_first_step:
        return
    if _was_never_loaded(run, optimizer):
        session.advise([Unloaded(run.main.at)], "FSDP308")
    saved = frozenset().union(*(read.samples for read in run.start.reads))
    for each in _restored(run, optimizer):
        was, now = each.by.samples.get(each.name), sample(each.parameter)
        if was is None or now is None:
            continue
        path = trained.bare(each.name)
        if now in session.memory.swapped and not each.lacking:
            session.advise([session.memory.swapped[now]], "FSDP311")
        elif each.lacking and now == was and now not in saved and optimizer.state.get(each.parameter):
            session.advise([Unsaved(each.by.at, path)], "FSDP308")
        elif not each.lacking and was.is_replaced_by(now) and not _may_be_saved(run, each, was, now):
            event = Overwritten(at(run.chain[-1] if run.chain else None), path, each.by.at.site)
            _report_unless_it_recurs(session, optimizer, each.parameter, event)
        else:
            continue
        return


def _was_never_loaded(run: Run, optimizer: Any) -> bool:
    """The moments are back, but no module got the weights beside them, and the parameters have other values."""
    entries = run.entries(Kind.WEIGHTS)
    if run.weights or not run.standing.has_moments or not run.main.by_user:
        return False
    if any(each.taken or run.mentions.reads(each.keys) for each in entries):
        return False
    live = {*filter(None, map(sample, parameters(optimizer)[:_COMPARED]))}
    pairs = [(was, now) for entry in entries for was in entry.samples for now in live if was.shape == now.shape]
    return bool(pairs) and all(was.is_replaced_by(now) for was, now in pairs)


def _restored(run: Run, optimizer: Any) -> Iterator[_Restored]:
    """Each parameter, with its last load from the checkpoint, or else its last load."""
    found: dict[int, _Restored] = {}
    for weights in sorted(run.weights, key=lambda each: each.read is run.main):
        module = weights.module()
        named = list(module.named_parameters(remove_duplicate=False)) if module else []
        given = {id(parameter) for name, parameter in named if name not in weights.missing}
        for name, parameter in named:
            if name in weights.samples and (id(parameter) in given or id(parameter) not in found):
                found[id(parameter)] = _Restored(name, parameter, weights, id(parameter) not in given)
    return (found[id(each)] for each in parameters(optimizer) if id(each) in found and each.requires_grad)


def _may_be_saved(run: Run, restored: _Restored, was: Sample, now: Sample) -> bool:
    """The checkpoint may hold the weights to train on beside an average, which stands in the model's place."""
    read = restored.by.read
    if was in read.samples:
        return now in read.samples or any(
            each.shape == now.shape and not each.is_replaced_by(now) for each in read.samples
        )
    # A shard cannot be compared with the whole tensors of a file.
    if any(now in each.samples.values() for each in run.weights if each.read is not read):
        return False
    return len(read.of(Kind.WEIGHTS)) > 1 or not all(entry.is_plain for entry in read.of(Kind.OTHER))


def _report_unless_it_recurs(session: Session, optimizer: Any, parameter: Tensor, event: Overwritten) -> None:
    """Some models normalise or clip their weights between any two steps."""
    identity = id(optimizer)
    index = next(index for index, each in enumerate(parameters(optimizer)) if each is parameter)
    seen: list[object] = []

    def look(stepping: Any, _: FrameType) -> bool:
        if id(stepping) != identity:
            return False
        held = parameters(stepping)[index]
        seen.append((sample(held), private.tensors.changes_of(held)))
        if len(seen) == 1:
            session.steps.before(event, look)
        elif seen[0] == seen[1]:
            session.advise([event], "FSDP311")
        return True

    session.steps.after(event, look)
