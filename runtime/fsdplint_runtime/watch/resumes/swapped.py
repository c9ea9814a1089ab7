"""A checkpoint that is written while an average stands in for the trained weights."""

from __future__ import annotations

from types import FrameType
from typing import Any

from fsdplint_rules.facts.resumes import SavedApart
from fsdplint_runtime.live import tensor_info
from fsdplint_runtime.live.inspection import parameters
from fsdplint_runtime.live.paths import spell
from fsdplint_runtime.watch.probes import Call
from fsdplint_runtime.watch.resumes import contents
from fsdplint_runtime.watch.resumes.contents import Kind
from fsdplint_runtime.watch.resumes.samples import sample, tensors_in
from fsdplint_runtime.watch.session import Session

_MOST_KEPT = 64


def check(session: Session, call: Call, payload: object) -> None:
    """Weights may rightly change after a save. They were swapped in if the checkpoint has them twice."""
    parts = [(keys, value, contents.kind_of(value)) for keys, value in contents.parts(payload)]
    stepped = [each for each, note in session.memory.optimizers.items() if note.stepped and not hasattr(each, "eval")]
    if not stepped or all(kind is not Kind.OPTIMIZER for _, _, kind in parts):
        return
    held = parameters(stepped[-1])
    index = next((index for index, each in enumerate(held) if each.requires_grad and each.dim() > 1), None)
    saved = None if index is None else sample(held[index])
    if index is None or saved is None:
        return
    alike = [(keys, each) for keys, each in tensors_in(payload) if tensor_info.is_dense(each)]
    found = [(keys, each, sample(each)) for keys, each in alike if each.shape == saved.shape]
    copies = {tensor_info.storage_id(each): keys for keys, each, values in found if values == saved}
    if len(copies) < 2:
        return
    event = SavedApart(call.at, spell(next(iter(copies.values()))))
    identity, others, swapped = id(stepped[-1]), {values for _, _, values in found}, session.memory.swapped

    def look(optimizer: Any, _: FrameType) -> bool:
        if id(optimizer) != identity:
            return False
        now = sample(parameters(optimizer)[index])
        if now and saved.is_replaced_by(now):
            if now not in others:
                session.advise([event], "FSDP311")
            elif len(swapped) < _MOST_KEPT:  # a resume can put them back; it is a fault once one does not
                swapped[saved] = event
        return True

    session.steps.before("swapped", look)
