"""Compares two unbroken runs. A job that differs from itself cannot show whether its resume is exact."""

from __future__ import annotations

from fsdplint.rehearsal.runs import Run
from fsdplint_rules.rehearsal import Step


def first_difference(one: Run, other: Run) -> tuple[int, str] | None:
    """The step, and what differs first in it."""
    for index in range(min(one.count, other.count)):
        ranks = one.steps.keys() & other.steps.keys()
        pairs = [(_aspects(one.steps[rank][index]), _aspects(other.steps[rank][index])) for rank in ranks]
        for aspect in pairs[0][0]:
            if any(a[aspect] != b[aspect] for a, b in pairs):
                return one.number(index + 1), aspect
    return None


def _aspects(step: Step) -> dict[str, object]:
    return {
        "weights": [part.values for part in step.parts if part.role == "weights"],
        "inputs": step.inputs or step.batch,
        "learning rates": [update.rates for update in step.updates[:1]],
        "gradients": step.gradients,
    }
