"""Saves, loads, and what else a program does to files."""

from __future__ import annotations

import enum
import re
from dataclasses import dataclass

from fsdplint_rules.conditions import Condition
from fsdplint_rules.facts.events import Event
from fsdplint_rules.facts.things import (
    At,
    Item,
    Layout,
    Thing,
    Wrapper,
)
from fsdplint_rules.places import Site


@dataclass(frozen=True)
class Path:
    """A file's name. Equal texts are one file; `{7}` stands for a part that is not known."""

    text: str
    per_rank: bool | None = False  # holds the global rank; None when it might
    per_local_rank: bool = False
    unstable: str | None = None  # each rank makes its own from the "clock" or a "random" source
    site: Site | None = None  # the expression, or where the unstable part was made

    @property
    def literal(self) -> bool:
        return "{" not in self.text

    @property
    def nameless(self) -> bool:
        """No part of it is known."""
        return self.text.strip("{}").isdecimal() and not self.literal

    @property
    def parts(self) -> frozenset[str]:
        """Those that are not known."""
        return frozenset(re.findall(r"\{\d+\}", self.text))

    def within(self, other: Path) -> bool:
        """Whether this is `other` or lies under it."""
        return self.text == other.text or self.text.startswith(other.text.rstrip("/") + "/")


@dataclass(frozen=True)
class Series:
    """A folder of checkpoints that are named after their steps, and of which a resume takes the newest."""

    root: Path
    site: Site | None = None  # the call that is given the folder


class Sink(enum.Enum):
    """Who writes or reads a payload."""

    TORCH = "torch.save"  # pickles it as it is; also `pickle.dump` and `accelerator.save`
    TENSORS = "safetensors"  # takes tensors only; also `save_pretrained` and `save_16bit_model`
    DCP = "dcp"  # calls `state_dict` on stateful objects, and puts sharded tensors together
    FABRIC = "fabric"  # converts stateful objects at the top level only
    LIGHTNING = "lightning"  # a Trainer checkpoint; the items are the recorded hyperparameters
    ACCELERATE = "accelerate"  # `save_state`; the items are the prepared and registered objects
    TRANSFORMERS = "transformers"  # `Trainer.save_model`
    DEEPSPEED = "deepspeed"  # an engine's own checkpoint
    GUARD = "guard"


@dataclass(frozen=True)
class Save(Event):
    sink: Sink
    items: tuple[Item, ...] = ()
    path: Path | None = None
    call: str = ""  # for people: "torch.save", "fabric.save"
    collective: bool = False  # every rank takes part
    wrapper: Wrapper | None = None  # the strategy of the framework that saves
    layout: Layout | None = None  # FULL is one file, SHARDED a directory
    layout_site: Site | None = None  # the setting that chose it
    handle: int | None = None  # the framework object that saves
    future: int | None = None  # set for an asynchronous save; `Wait` and `Use` refer to it
    result_dropped: bool = False
    own_group: bool | None = None  # it has a process group, or a backend, apart from training's
    lacks_cpu_backend: bool = False  # its process group is known to be NCCL's alone
    unrestricted: bool = False  # its reader takes any pickled object, as `pickle.load` does
    complete: bool = True  # `items` is everything in the payload
    to_path: bool = False  # it is given a file's name, and no open file
    renamed: Path | None = None  # the name that it has once a later rename has put it in place
    series: Series | None = None  # that it adds a checkpoint to

    @property
    def is_export(self) -> bool:
        """The guard writes weights for inference, from which no job resumes."""
        return self.sink is Sink.GUARD and self.call == "export"

    @property
    def final(self) -> Path | None:
        return self.renamed or self.path


@dataclass(frozen=True)
class NonFinite(Event):
    """A weight, or an optimizer's moment, that is saved with NaN or infinity in it. Source cannot show this."""

    path: str  # of the tensor, for people
    nan: bool  # otherwise it is only infinite


@dataclass(frozen=True)
class Load(Event):
    id: int
    sink: Sink
    items: tuple[Item, ...] = ()  # the template that is filled in place, if the call takes one
    path: Path | None = None
    call: str = ""
    weights_only: bool | None = None  # True also when left to a default that is True from torch 2.6
    explicit: bool = False  # the call itself sets `weights_only`
    wrapper: Wrapper | None = None
    layout: Layout | None = None  # what it expects; `torch.load` and `load_from_checkpoint` expect FULL
    handle: int | None = None
    template_site: Site | None = None  # the template argument
    on_instance: bool = False  # a class method is called on an object
    result_dropped: bool = False
    series: Series | None = None  # of which it takes the newest checkpoint, and returns the step
    partial: bool = False  # parts of the template may keep their values


@dataclass(frozen=True)
class KeyRead(Event):
    """The program takes an entry out of what a load returned or filled. `at.site` is the subscript."""

    load: int
    keys: tuple[str | int | None, ...]  # empty when the whole of it goes where the analysis cannot follow
    strict: bool = False  # it raises if the entry is not there


@dataclass(frozen=True)
class Transfer(Event):
    """Something that was made from what a load read goes to a live object, or to code that may have one."""

    load: int | None  # None for a state that is restored from nobody knows where
    restores: bool = False  # it surely goes into `target`
    target: Thing | None = None


@dataclass(frozen=True)
class FileOp(Event):
    op: str  # "write", "read", "test", "list", "mkdir", "link", "rename" or "delete"; saves and loads have one too
    path: Path  # for "link" and "rename", the new name; for "list", any entry
    call: str = ""
    source: Path | None = None  # for "link" and "rename"; for "write", a path that the content names
    tolerant: bool = False  # a second rank doing the same does no harm: `exist_ok`, a caught error, append, a lock
    exclusive: bool = False  # a "write" that raises if the path exists: `copytree`, mode "x"
    differs: bool = False  # what it writes is made from the rank, or from the rank's own data
    exists: Condition | None = None  # the answer of a "test" that a folder passes
    refused_by: At | None = None  # an earlier test that ends the program if the path exists


@dataclass(frozen=True)
class Wait(Event):
    """An asynchronous save is waited for, or its future goes where the analysis cannot follow."""

    future: int | None  # None when it is not known which
    escaped: bool = False
