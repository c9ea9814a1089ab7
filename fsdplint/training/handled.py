"""A role that answers for itself, so that a framework can add one without a change to the hooks."""

from __future__ import annotations

from fsdplint.interpreter.values import Arguments, Obj, Role, Value
from fsdplint.training.trace import Trace
from fsdplint_rules.places import Site


class Handled(Role):
    """An answer of None leaves the matter to the library rows and the interpreter."""

    __slots__ = ()

    def attribute(self, run: Trace, holder: Obj, name: str, site: Site) -> Value | None:
        return None

    def item(self, run: Trace, holder: Obj, key: Value, site: Site) -> Value | None:
        return None

    def call(self, run: Trace, holder: Obj, arguments: Arguments) -> Value | None:
        return None
