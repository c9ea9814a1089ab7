"""Finds, for `preflight`, a `load_state_dict` that reads a key which its own `state_dict` does not give.

The real loader cannot be run, not even on a copy. `preflight` comes before `load`, so a logger that cuts its file back
to the saved step would cut it to step 0. Its code runs with no object, globals, closure or imports instead: there is
nothing that it could change, and the first of those that it asks for ends the trial.
"""

from __future__ import annotations

import builtins
import types

from fsdplint_runtime.live.payload import Role, search
from fsdplint_runtime.restoring.objects import ObjectLoad, blamed

_PURE = (
    "bool",
    "dict",
    "enumerate",
    "float",
    "int",
    "len",
    "list",
    "max",
    "min",
    "range",
    "set",
    "str",
    "tuple",
    "zip",
)


class _Nobody:
    """Takes any attribute, and has none."""

    __slots__ = ()

    def __setattr__(self, name: str, value: object) -> None:
        pass


def try_loader(load: ObjectLoad) -> None:
    loader = getattr(type(load.target), "load_state_dict", None)
    is_data = all(each.role in (Role.TENSORS, Role.OPTIMIZER_STATE) for each in search(load.state))
    if not isinstance(loader, types.FunctionType) or not is_data:
        return
    names = {"__builtins__": {name: getattr(builtins, name) for name in _PURE}}
    cells = tuple(types.CellType() for _ in loader.__closure__ or ())
    with blamed(load.keys):
        try:
            types.FunctionType(loader.__code__, names, closure=cells)(_Nobody(), load.state)
        except KeyError as error:
            if error.__context__ is None:
                raise
        except Exception:
            return
