"""How a program finds its checkpoint, and takes up its training from there."""

from __future__ import annotations

from dataclasses import dataclass

from fsdplint_rules.facts.checkpoints import Path
from fsdplint_rules.facts.events import Event
from fsdplint_rules.facts.things import At, Stateful
from fsdplint_rules.places import Site


@dataclass(frozen=True)
class Resume(Event):
    """A step or an epoch is taken from a checkpoint, and training goes on. `at.when` holds in the runs that do so."""

    load: int  # that reads the number, or the weights beside it
    loop: int | None = None  # that it counts the rounds of; None for all later steps
    keys: tuple[str | int | None, ...] | None = None  # its entry; None if it is read from the checkpoint's name
    offset: int | None = None  # what is added to the saved number, if that is all that is done to it
    counter: int | None = None  # as `Progress.counter`
    governs: bool = False  # it decides which rounds the loop makes
    counted: Site | None = None  # the loop, or the statement that counts
    read: Site | None = None  # the expression that takes the number from the checkpoint
    schedules: tuple[int, ...] = ()  # the schedulers that are built from the number


@dataclass(frozen=True)
class Progress(Event):
    """A save records how far a loop has come. `at` is the save's."""

    counter: int
    offset: int  # from the counter's value at the start of this round
    keys: tuple[str | int | None, ...] | None = None  # None if it is a part of the checkpoint's name
    padded: bool = False
    site: Site | None = None  # the expression


@dataclass(frozen=True)
class Recount(Event):
    """A number is taken from a checkpoint, but a later loop counts from a constant. `at` is the load's."""

    load: int
    keys: tuple[str | int | None, ...] | None  # None if the load returns it
    counter: int  # as `Progress.counter`
    counted: Site
    read: Site


@dataclass(frozen=True)
class Best(Event):
    """A comparison with the best metric so far, which starts from a constant in every run, decides on a write.

    `at.when` holds where the comparison lets the write happen.
    """

    written: Site | None
    started: Site | None = None  # where the best value is set to that constant


@dataclass(frozen=True)
class Skip(Event):
    """Batches at the start of an epoch are passed over."""

    every_epoch: bool = False


@dataclass(frozen=True)
class Draw(Event):
    """A batch is taken from a loader."""

    loader: Stateful
    made: At | None = None  # the iterator, which took over the loader's position then; None for a loop's own


@dataclass(frozen=True)
class Reposition(Event):
    """The program calls the `load_state_dict` that it has written for a loader."""

    target: Stateful


@dataclass(frozen=True)
class Lookup(Event):
    """The program picks a checkpoint from a folder's listing."""

    folder: Path
    tested: bool = False  # it looks for a file in the candidate or beside it, such as a marker
    order: str | None = None  # "text" or "listing", if that is how it picks
    load: int | None = None  # that takes it
    taken: Path | None = None  # what is read, or deleted
    used: At | None = None  # where
    deletes: bool = False
    ignored_by: Site | None = None  # a later `train` that saves to this folder, and is given no checkpoint
    pattern: str = ""  # that the entries match, below the folder


@dataclass(frozen=True)
class Swallowed(Event):
    """A handler takes an error of a load, and lets the program go on to train."""

    load: int
    any_error: bool = True  # and not only that of a missing file
    gives_up: bool = True  # it tries no other way, and no other checkpoint
    leaves: bool = False  # it returns, so the code below it does not run


@dataclass(frozen=True)
class Unengaged(Event):
    """An option that asks for a resume reaches nothing that could make one."""

    option: str
    weights_at: Site | None = None  # where it is used to load weights alone
    run: Site | None = None  # the `train` or `fit` that lacks it
    value: Site | None = None  # an expression that gives the option's value


@dataclass(frozen=True)
class ModelOnly(Event):
    """A Trainer resumes, although the checkpoints that it writes hold weights alone."""

    setting: Site | None = None


@dataclass(frozen=True)
class Overwritten(Event):
    """A restored parameter was seen to change before the first optimizer step."""

    path: str
    restored: Site | None = None


@dataclass(frozen=True)
class SavedApart(Event):
    """A checkpoint with optimizer state was seen to hold other weights than those that training went on with."""

    path: str


@dataclass(frozen=True)
class Unsaved(Event):
    """A parameter that an optimizer updates was seen to be missing from a checkpoint with that optimizer's state."""

    path: str


@dataclass(frozen=True)
class Unloaded(Event):
    """A resumed run was seen to step with the saved moments, and without the weights that were saved beside them."""


@dataclass(frozen=True)
class Misfit(Event):
    """A saved tensor was seen not to have the shape of the one that it is loaded into."""

    path: str
    saved: tuple[int, ...]
    live: tuple[int, ...]


@dataclass(frozen=True)
class Unmatched(Event):
    """A lenient load was seen to match none of a model's keys."""

    saved: str  # one key of each side
    wanted: str


@dataclass(frozen=True)
class SharedGenerator(Event):
    """Ranks that had seeds of their own were seen to be given rank 0's saved generator state."""
