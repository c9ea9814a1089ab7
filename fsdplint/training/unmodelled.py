"""Objects from libraries that have no row. One that turns out to be a module was built in view, with no wrapper."""

from __future__ import annotations

import re
from dataclasses import dataclass

from fsdplint.interpreter import contents
from fsdplint.interpreter.values import Arguments, External, Native, Obj, Value, atoms
from fsdplint.training.objects import Module, net_of
from fsdplint_rules import heuristics

_CLASS = re.compile(r"(?!.*(Parallel|DDP|FSDP|Shard|Distributed))[A-Z]")
_FACTORIES = ("from_pretrained", "from_config", "create_model", "__dict__")  # the last as in `models.__dict__[name]()`
_RETURN_SELF = ("to", "cuda", "cpu", "half", "float", "bfloat16", "train", "eval", "requires_grad_")


@dataclass(slots=True, eq=False)
class Fresh(Value):
    """A note on such an object. It is kept in `Obj.attrs`, under this class as its key."""

    like_module: bool  # if it has a state dict, it is a module rather than any other stateful object
    from_data: bool = False  # it was given nothing but plain data
    parent: Module | None = None  # the module that it was made an attribute of
    name: str = ""


def made(result: Obj, arguments: Arguments) -> None:
    is_factory = result.name in _FACTORIES
    given = (option for value in arguments.all() for option in atoms(value))
    if (
        result.role is None
        and heuristics.BUILT_BY_NAME(is_factory or _CLASS.match(result.name))
        and not any(map(net_of, given))
    ):
        result.attrs[Fresh] = Fresh(is_factory, _is_from_data(arguments))


def _is_from_data(arguments: Arguments) -> bool:
    given = contents.of_all(value for value in arguments.all() if not isinstance(value, External))
    return not arguments.more_values and all(isinstance(each, int) for each in given - contents.COMPUTED)


def note_of(value: Value) -> Fresh | None:
    note = value.attrs.get(Fresh) if isinstance(value, Obj) and value.attrs else None
    return note if isinstance(note, Fresh) else None


def attribute(holder: Obj, note: Fresh, name: str) -> Value | None:
    if name not in _RETURN_SELF:
        return None
    note.like_module = True
    return Native(lambda _: holder)
