"""What the processes of a rehearsed job and the rehearsal's driver tell each other, as lines of JSON."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any, Literal

PLAN = "FSDPLINT_REHEARSAL"  # the environment variable that holds the `Plan`
GPU, CPU, PYTHON, NUMPY = "the GPU generator", "torch's CPU generator", "Python's `random`", "NumPy's global generator"

Value = str | float | bool | None  # a number as it is; a digest of anything larger
Role = Literal["weights", "optimizer", "scheduler", "scaler", "module", "buffers", "copy", "attributes", "generator"]


@dataclass(frozen=True)
class Plan:
    socket: str
    ranks: int
    seed: int
    port: int
    stubs: list[str]
    memory: int  # bytes that all ranks together may take
    temporary: str  # a folder whose files are of no interest
    bytecode: str  # and one that is not emptied between runs


@dataclass(frozen=True)
class Part:
    """One rank's share of a live object."""

    role: Role
    name: str  # the job's own variable, where one leads to it
    kind: str  # its class
    values: dict[str, Value]


@dataclass(frozen=True)
class Started:
    """A process has imported torch, or has joined a process group."""

    rank: int = 0
    ranks: int | None = None  # of the group


@dataclass(frozen=True)
class Step:
    """From a forward that is followed by a backward, to the next update. The rank then waits for an answer."""

    rank: int
    ranks: int
    parts: list[Part]  # weights and optimizers just before the update; the rest just before the first forward
    entering: dict[str, Value]  # the weights before the first forward
    rounded: dict[str, str]  # by type: one of the weights, after a save in that precision
    inputs: list[list[str]]  # the tensors of each forward
    batch: str  # what a data loader last gave before the first forward
    indices: str  # and which samples that was
    epoch: int | None
    counts_epochs: bool  # that is the job's own variable, and not the passes over its loader in this process
    epoch_length: int | None  # in batches
    loss: float | None
    gradients: str
    magnitude: float  # of the gradients
    generators: dict[str, Value]  # the global ones, at the update
    draws: dict[str, list[str]]  # by generator: whether in a "loader", in a "forward" or "elsewhere"
    updates: list[Update]  # a further optimizer's is sent by itself


@dataclass(frozen=True)
class Update:
    """An optimizer's step. It belongs to the rank's last `Step`."""

    rank: int
    optimizer: int  # tells it from the others of its process
    rates: list[dict[str, float]]  # by parameter group: the settings that schedules change
    parts: list[Part]  # weights and optimizers after it


@dataclass(frozen=True)
class Operation:
    """A file is about to change. The process waits for an answer."""

    action: Literal["write", "other"]  # a write fills the file where it lies
    path: str
    site: str  # "file:row"


@dataclass(frozen=True)
class Stall:
    """Where a rank has stood still for a second. With no site, it has moved on."""

    rank: int
    site: str = ""
    communicates: bool = False
    within: str = ""  # "save" or "load", where the stack shows either


@dataclass(frozen=True)
class Crash:
    rank: int
    error: str  # the class
    message: str
    site: str
    line: str  # the source at the site
    within: str
    missing: str = ""  # the module that could not be imported
    lineage: list[str] = field(default_factory=list)  # the classes of the error and its causes, with their bases


@dataclass(frozen=True)
class Watched:
    """A finding of `watch()`."""

    code: str
    severity: str
    message: str
    site: str


@dataclass(frozen=True)
class Blocked:
    host: str


@dataclass(frozen=True)
class Changed:
    """One of the job's settings was replaced for the rehearsal."""

    note: str


@dataclass(frozen=True)
class Unfit:
    """The job cannot be rehearsed as it is."""

    cause: Literal["size", "environment", "recorder"]
    message: str


Message = Started | Step | Update | Operation | Stall | Crash | Watched | Blocked | Changed | Unfit
_MESSAGES: dict[str, Any] = {kind.__name__: kind for kind in (*Message.__args__, Part, Plan)}


def encode(message: Message | Plan) -> str:
    return json.dumps(message, default=lambda item: {"": type(item).__name__, **vars(item)})


def decode(line: str | bytes) -> Any:
    return json.loads(line, object_hook=lambda data: _MESSAGES[data.pop("")](**data) if "" in data else data)
