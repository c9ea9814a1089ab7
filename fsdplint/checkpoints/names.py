"""What people and libraries call a checkpoint, and the parts of one."""

from __future__ import annotations

import re

MODEL = re.compile(r"(model_)?state_dict|model(_state)?")
OPTIMIZER = re.compile(r"(optimizer|optim|opt)(_state(_dict)?)?")
SCHEDULER = re.compile(r"(lr_)?scheduler(_state(_dict)?)?")
RANK = re.compile(r"(rank|shard|process)[-_.=]?\d+([-_]of[-_]\d+)?", re.IGNORECASE)
STEP_FOLDER = re.compile(r"(tmp-)?(checkpoint|ckpt|(global_)?step|iter(ation)?|epoch)[-_=]?\d+")
_STEP = re.compile(r"(?:step|iter(?:ation)?)s?[-_=]?(\d{1,18})", re.IGNORECASE)
# Not a loss, a precision, or the version that Lightning appends.
_COUNT = re.compile(r"(?<![\d])(?<!\d\.)(?<!fp)(?<!bf)(?<!-v)\d{1,18}(?!\.?\d)")


def step_in(name: str) -> int | None:
    return int(match[1]) if (match := _STEP.search(name)) else None


def counts_in(name: str) -> tuple[int, ...]:
    """The whole numbers in a name, which may count steps, epochs or saves."""
    return tuple(map(int, _COUNT.findall(name)))


def has_count(name: str) -> bool:
    return bool(counts_in(name))
