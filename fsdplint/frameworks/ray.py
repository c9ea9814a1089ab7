"""Ray's tasks and actors. What `.remote()` starts is taken to run on every rank, whichever process asks for it."""

from __future__ import annotations

from dataclasses import dataclass

from fsdplint.interpreter import attributes, calls
from fsdplint.interpreter.values import Arguments, Native, Obj, Value
from fsdplint.training.handled import Handled
from fsdplint.training.invocation import Invocation, effect
from fsdplint.training.trace import Trace
from fsdplint_rules.places import Site


@dataclass(slots=True, eq=False)
class Remote(Handled):
    """A task, an actor's class, or a method of one actor."""

    callee: Value
    entry: int | None = None  # of the actor, whose calls run one after another

    def attribute(self, run: Trace, holder: Obj, name: str, site: Site) -> Value | None:
        if name == "remote":
            return Native(lambda arguments: self.call(run, holder, arguments))
        return Native(lambda _: holder) if name == "options" else None

    def call(self, run: Trace, holder: Obj, arguments: Arguments) -> Value:
        """Ray refuses a plain call, but a walk that starts in a task makes one."""
        entry = self.entry or -run.number()
        with run.elsewhere(entry):
            result = run.narrow(calls.call(run, self.callee, arguments))
        is_actor = self.entry is None and isinstance(result, Obj) and result.cls is self.callee
        return _value(run, Actor(result, entry)) if is_actor else run.unknown()


@dataclass(slots=True, eq=False)
class Actor(Handled):
    instance: Value
    entry: int

    def attribute(self, run: Trace, holder: Obj, name: str, site: Site) -> Value:
        return _value(run, Remote(attributes.read(run, self.instance, name, site), self.entry))


def _value(run: Trace, role: Handled) -> Obj:
    return Obj(run.number(), role=role, built=True, born=run.pc)


@effect
def remote(run: Trace, call: Invocation) -> Value:
    """`ray.remote(code)`, or `ray.remote(num_gpus=1)(code)`."""

    def decorate(arguments: Arguments) -> Value:
        return _value(run, Remote(arguments.values[0].value)) if arguments.values else Native(decorate)

    return decorate(call.arguments)
