"""One call of a library row."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from fsdplint.interpreter.state import Run
from fsdplint.interpreter.values import Arguments, Const, External, Obj, Slot, Value
from fsdplint_rules.library import Row
from fsdplint_rules.places import Site


@dataclass(slots=True)
class LibraryCall:
    run: Run
    row: Row
    arguments: Arguments
    receiver: Value | None = None
    callee: External | None = None
    instance: Obj | None = None  # the object to fill in, when a subclass's constructor makes the call

    @property
    def site(self) -> Site:
        return self.arguments.site

    @property
    def name(self) -> str:
        """What the call is to people: `torch.save`, `Fabric.save`."""
        parts = (self.callee.name if self.callee else self.row.name).split(".")
        if parts[0] == "builtins":
            return parts[-1]
        if parts[-2:-1] == ["checkpoint"]:
            return f"dcp.{parts[-1]}"
        return ".".join(parts[-2:]) if self.receiver is not None or len(parts) == 2 else parts[-1]

    def option(self, name: str, default: Any = None) -> Any:
        return self.row.options.get(name, default)

    def slot(self, role: str) -> Slot | None:
        argument = self.row.args.get(role)
        if argument is None:
            return None
        if argument.receiver:
            return Slot(self.receiver) if self.receiver is not None else None
        if argument.position is not None and argument.position < len(self.arguments.values):
            return self.arguments.values[argument.position]
        return next(filter(None, map(self.arguments.keywords.get, argument.keywords)), None)

    def given(self, role: str) -> Value | None:
        """An argument, if it is in view."""
        slot = self.slot(role)
        return self.run.narrow(slot.value) if slot else None

    def get(self, role: str) -> Value | None:
        """An argument: None if it is absent or `None`, and unknown if a `*` or `**` may hold it."""
        value = self.given(role)
        if value is None and role in self.row.args and (self.arguments.more_keywords or self.arguments.more_values):
            return self.run.unknown()
        return None if isinstance(value, Const) and value.value is None else value

    def need(self, role: str) -> Value:
        return self.given(role) or self.run.unknown()

    def site_of(self, role: str) -> Site | None:
        slot = self.slot(role)
        return slot.site if slot else None

    def keyword(self, name: str) -> Value | None:
        slot = self.arguments.keywords.get(name)
        if slot is None:
            return self.run.unknown() if self.arguments.more_keywords else None
        value = self.run.narrow(slot.value)
        return None if isinstance(value, Const) and value.value is None else value

    def new(self) -> Obj:
        """The object that this call of a class builds."""
        if self.instance is not None:
            return self.instance
        run, kind = self.run, self.callee.name if self.callee else self.row.name
        return Obj(run.number(), source=self.site, kind=kind, built=True, origin=self.callee, born=run.pc)
