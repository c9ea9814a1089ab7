"""One rank of both runs, side by side."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from fsdplint.rehearsal.outcome import Fault
from fsdplint.rehearsal.runs import Run
from fsdplint_rules.rehearsal import Part, Step, Value


@dataclass
class Comparison:
    at: int  # the steps that the checkpoint holds
    step: int  # the job's number for the next one
    faults: list[Fault] = field(default_factory=list)
    suspects: list[Fault] = field(default_factory=list)  # differences that are faults only if the training shows them
    notes: list[str] = field(default_factory=list)
    compared: dict[str, list[str]] = field(default_factory=dict)

    def has(self, *kinds: str) -> bool:
        return any(fault.kind in kinds for fault in self.faults)


class Pair:
    def __init__(self, unbroken: Run, resumed: Run, at: int, rank: int, result: Comparison) -> None:
        self.unbroken, self.resumed, self.at, self.rank, self.result = unbroken, resumed, at, rank, result
        self.steps: list[tuple[Step, Step]] = list(zip(unbroken.steps[rank][at:], resumed.steps[rank], strict=False))
        self.replayed: int | None = None  # the unbroken step whose batches the first wrong one has
        self.wrong_batches: int | None = None  # the first such step, as an offset
        self.other_inputs: int | None = None  # the first with the right batch, and yet other inputs

    def parts(self, role: str, offset: int = 0) -> Iterator[tuple[Part, Part]]:
        """By name. What the path that resumes holds under another name is paired by its class."""
        wanted = [part for part in self.unbroken.parts(self.rank, self.at + offset) if part.role == role]
        got = {part.name: part for part in self.resumed.parts(self.rank, offset) if part.role == role}
        spare = [part for name, part in got.items() if name not in {each.name for each in wanted}]
        for part in wanted:
            # An optimizer that starts afresh has no keys.
            alike = (
                e
                for e in spare
                if e.kind == part.kind and (role == "optimizer" or e.values.keys() == part.values.keys())
            )
            if other := got.get(part.name) or (next(alike, None) if role not in ("copy", "generator") else None):
                spare = [each for each in spare if each is not other]
                yield part, other
            elif part.values and role in ("optimizer", "scheduler", "scaler", "module") and not offset:
                self.result.notes.append(
                    f"`{part.name}` was not compared, since the resumed run has none at its first step."
                )

    def history(self, part: Part, rank: int | None = None) -> list[Mapping[str, Value] | None]:
        """Its values at each step of the unbroken run."""
        steps = self.unbroken.steps[self.rank if rank is None else rank]
        return [next((p.values for p in s.parts if (p.role, p.name) == (part.role, part.name)), None) for s in steps]

    def changes(self, part: Part, keys: Iterable[str]) -> bool:
        history = [values for values in self.history(part) if values is not None]
        return any(values.get(key) != history[0].get(key) for key in keys for values in history)

    def lasts(self, part: Part, keys: Iterable[str]) -> bool:
        """Whether a difference is still there at the last step. Some objects are set anew before each use."""
        last = next(
            (each for each in self.parts(part.role, max(len(self.steps) - 1, 0)) if each[0].name == part.name), None
        )
        return last is None or any(key in differing(*last) for key in keys)

    def origin(self, want: Part, got: Part, keys: Iterable[str], offset: int = 0) -> tuple[int, int] | None:
        """The rank and the step at which the unbroken run had what the resumed run has."""
        keys = list(keys)
        for rank in sorted(self.unbroken.steps, key=lambda rank: rank != self.rank):
            history = self.history(want, rank)
            matches = [
                i for i, v in enumerate(history) if v is not None and all(v.get(k) == got.values.get(k) for k in keys)
            ]
            if matches:
                return rank, 0 if 0 in matches and rank == self.rank else min(
                    matches, key=lambda i: abs(i - self.at - offset)
                )
        return None

    def describe(self, origin: tuple[int, int] | None, plural: bool = False) -> str:
        verb = "are" if plural else "is"
        if origin is None:
            return f"{verb} not restored"
        rank, index = origin
        if rank != self.rank and index:
            return f"{verb} rank {rank}'s"
        return f"{verb} as after step {self.unbroken.number(index)}" if index else f"{verb} as at the start of training"

    def number(self, offset: int) -> int:
        return self.unbroken.number(self.at + offset + 1)

    def fault(
        self, kind: str, code: str, message: str, offset: int = 0, certain: bool = False, unknown: bool = False
    ) -> Fault:
        return Fault(kind, code, (self.rank,), self.number(offset), message, certain=certain, unknown=unknown)

    def compared(self, kind: str, name: str) -> None:
        names = self.result.compared.setdefault(kind, [])
        names += [] if name in names else [name]


def differing(want: Part, got: Part) -> list[str]:
    """Among the keys that both have. NaN equals itself here."""
    return [key for key, value in want.values.items() if key in got.values and repr(value) != repr(got.values[key])]


def some(names: list[str], most: int = 2) -> str:
    shown = [f"`{name}`" for name in names[:most]]
    *first, last = shown + [f"{len(names) - most} more"] * (len(names) > most)
    return f"{', '.join(first)} and {last}" if first else last


def shown(value: Value) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
