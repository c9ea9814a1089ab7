"""What the user asks of a rehearsal."""

from __future__ import annotations

from dataclasses import dataclass

CHECKPOINT = "{checkpoint}"


@dataclass(frozen=True)
class Options:
    command: tuple[str, ...]
    resume: tuple[str, ...]
    folder: str
    allow: frozenset[str]
    links: tuple[str, ...]
    stubs: tuple[str, ...]
    keep: str | None
    ranks: int
    steps: int
    timeout: float
    checkpoint_glob: str | None

    @property
    def patience(self) -> float:
        """Seconds of training for which a checkpoint is awaited."""
        return self.timeout / 10

    @property
    def names_checkpoint(self) -> bool:
        """Whether the resumed job is told which checkpoint to take."""
        return any(CHECKPOINT in word for word in self.resume)

    @property
    def may_train_longer(self) -> bool:
        """A number that only the resume is given may be a later end."""
        return any(character.isdigit() for word in self.resume if word not in self.command for character in word)
