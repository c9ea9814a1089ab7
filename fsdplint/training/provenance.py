"""Follows what is made from a state or a checkpoint through code that is not understood."""

from __future__ import annotations

import re
from collections.abc import Iterable

from fsdplint.index.seeds import EVENT
from fsdplint.interpreter import classes, contents, functions
from fsdplint.interpreter.values import (
    PLAIN,
    UNKNOWN,
    Arguments,
    Bound,
    Contents,
    External,
    Func,
    Mark,
    Obj,
    Value,
    atoms,
)
from fsdplint.training import facts, modules, unmodelled
from fsdplint.training.objects import Module, Optim, Sched, StateDict, Weights
from fsdplint.training.trace import Trace
from fsdplint_rules import heuristics
from fsdplint_rules.facts import Model, Optimizer, Scheduler, Stateful, Thing
from fsdplint_rules.facts.checkpoints import Transfer
from fsdplint_rules.places import Site

_MAKES_TENSORS = re.compile(
    r"torch\.((nn\.functional|nn\.utils\.rnn|linalg|fft|special|cuda)\.\w+|[a-z_]\w*|\w*Tensor)$"
)
_OF_TENSORS = re.compile(r"item|tolist|numel|numpy|detach|contiguous|(un)?squeeze|view|reshape|permute|mean|sum")
# Asked of what a load returned, these show that the file holds a pickled module.
OF_MODULES = frozenset(("eval", "train", "forward", "state_dict", "load_state_dict", "parameters", "named_parameters"))
_SETS_PARAMETERS = frozenset(("copy_", "data", "setattr", "Parameter", "register_buffer"))
_SETTINGS = re.compile(r"(tokenizer|processor|processing_class|feature_extractor|config)$", re.IGNORECASE)
BUILT = Stateful(0, "what a library built here")


def loads_in(found: Contents) -> list[int]:
    return sorted(each for each in found if isinstance(each, int))


def of_operation(how: str, inputs: tuple[Value, ...]) -> Contents:
    if _OF_TENSORS.fullmatch(how) or _MAKES_TENSORS.match(how):
        return contents.computed(contents.of_all(value for value in inputs if not isinstance(value, External)))
    return contents.of_operation(how, inputs)


def of_call(run: Trace, name: str, arguments: Arguments) -> Contents:
    """Of the result of a call that is not followed."""
    found = PLAIN
    for callee in atoms(arguments.callee or run.unknown()):
        receiver = callee.owner if isinstance(callee, Obj) and arguments.is_method else None
        if receiver is not None and _is_data(receiver):
            found |= contents.of_method(receiver, name, arguments.all())
        elif receiver is not None and _OF_TENSORS.fullmatch(name):
            found |= contents.computed(contents.of_part(receiver))
        else:
            found |= _of_unknown_code(run, name, callee, receiver, arguments)
    return found


def _is_data(value: Obj) -> bool:
    return Mark.UNSEEN not in contents.of_part(value) and value.kind != "argparse.Namespace"


def _of_unknown_code(run: Trace, name: str, callee: Value, receiver: Obj | None, arguments: Arguments) -> Contents:
    given = _contents_here(run, (value for value in arguments.all() if not isinstance(value, External)))
    own = contents.of(callee) if isinstance(callee, Obj | Bound) else PLAIN
    loads = frozenset(loads_in(given | own))
    states = frozenset(each for each in given if isinstance(each, StateDict))
    others = (given | own) - loads - states - contents.COMPUTED
    if loads and (others or (receiver is None and loads_in(own))) and not _only_reads(run, callee):
        handed(run, loads, arguments.site)
    # A function that takes a state and no live object converts that state. Its keywords say how.
    converts = states or (loads and isinstance(callee, Func))
    if not converts or not others <= UNKNOWN or loads_in(own) or name[:1].isupper():
        return loads | UNKNOWN
    return loads | states | _contents_here(run, (slot.value for slot in arguments.values))


def _contents_here(run: Trace, values: Iterable[Value]) -> Contents:
    """It is worth narrowing a value to this path only if it may hold a state."""
    found = contents.of_all(values := list(values))
    if not any(isinstance(each, StateDict) for each in found):
        return found
    return contents.of_all(option for value in values for option in run.surviving(value))


def _only_reads(run: Trace, callee: Value) -> bool:
    func = callee.callee if isinstance(callee, Bound) else callee
    if not isinstance(func, Func):
        return False
    return not functions.reach(run, func) & EVENT and func.function.words.isdisjoint(_SETS_PARAMETERS)


def handed(run: Trace, found: Contents, site: Site | None) -> None:
    """Code that may hold a model gets these."""
    for load in loads_in(found):
        if load not in run.samples:
            run.emit(Transfer(run.at(site), load))


def filled(run: Trace, model: Value, value: Value, site: Site) -> None:
    """Some or all of a model's parameters are set from a value."""
    for load in loads_in(contents.of(value)):
        for view in modules.views(run, model):
            run.emit(Transfer(run.at(site, view.when), load, True, view.model))


def reads_samples(run: Trace) -> bool:
    """What a dataset loads goes into batches."""
    datasets = (frame.func.owner for frame in run.frames if frame.func and frame.func.owner)
    bases = (base for cls in datasets for base in classes.lineage(run, cls) if isinstance(base, External))
    return any(base.name.startswith("torch.utils.data.") for base in bases)


def built(value: Value) -> Stateful | None:
    """An object that a library made from plain data. It trains nothing, and nothing wraps it."""
    note = unmodelled.note_of(value)
    if not isinstance(value, Obj) or value.role or note is None or not note.from_data:
        return None
    return Stateful(value.key, BUILT.kind, value.name, value.source)


def any_of(run: Trace, value: Value) -> list[Model | Optimizer | Scheduler]:
    """The live objects of which an unknown value is one, such as an entry under a key that is not known."""
    found = contents.of(value)
    roles = sorted((role for role in found if isinstance(role, Module | Optim | Sched)), key=lambda role: role.id)
    if len(roles) < len(found):
        return []
    things = [thing for role in roles for _, thing in facts.of(run, Obj(run.number(), role=role))]
    known = [thing for thing in things if isinstance(thing, Model | Optimizer | Scheduler)]
    return known if len(known) == len(things) else []


def pretrained(run: Trace, value: Value) -> tuple[Thing, ...] | None:
    """The models that `save_pretrained` of a value writes, if that is known."""
    if views := modules.views(run, value):
        return tuple(view.model for view in views)
    if isinstance(value, Obj) and heuristics.SETTINGS_BY_NAME(_is_named_as_settings(value)):
        return ()
    row = run.library.row(value.kind) if isinstance(value, Obj) and value.kind else None
    if (row and row.options.get("data")) or not contents.of(value):
        return ()
    if unmodelled.note_of(value):
        return (BUILT,)
    whole = value.owner if isinstance(value, Obj) and value.cls is None else None
    return tuple(any_of(run, value)) or (pretrained(run, whole) if whole else None) or None


def _is_named_as_settings(value: Obj) -> bool:
    return bool(_SETTINGS.search(value.owner.name if value.owner and value.name.startswith("[") else value.name))


def sources(run: Trace, found: Contents) -> tuple[Thing, ...] | None:
    """The states and models among these. None if there may be anything but those, checkpoints and plain data."""
    things: list[Thing] = []
    for each in found:
        if isinstance(each, StateDict):
            things.append(each.state)
        elif isinstance(each, Weights):
            things += [view.model for view in modules.views(run, each.model)]
        elif not isinstance(each, int) and each is not Mark.COMPUTED:
            return None
    return tuple(sorted(things, key=lambda thing: getattr(thing, "id", 0)))
