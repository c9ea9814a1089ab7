"""Where meaning beyond Python's plugs into the interpreter."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from fsdplint.interpreter import contents
from fsdplint.interpreter.values import (
    NONE,
    Arguments,
    Class,
    Contents,
    Dict,
    External,
    Func,
    Obj,
    Proxy,
    Seq,
    Slot,
    Value,
)
from fsdplint_rules.conditions import Condition
from fsdplint_rules.library import Row
from fsdplint_rules.places import Site

if TYPE_CHECKING:
    from fsdplint.interpreter.invocation import LibraryCall
    from fsdplint.interpreter.state import Guard, Run


Replay = Callable[["Run", Site], None]  # makes recorded events again, for a call at that site


class Hooks:
    """As it stands, it knows of nothing but Python. An answer of None leaves a matter to the interpreter."""

    def call(self, call: LibraryCall) -> Value:
        """A call of a library row that is not Python's own."""
        return call.run.unknown()

    def call_object(self, callee: Value, arguments: Arguments) -> Value | None:
        return None

    def call_method(self, receiver: Obj, name: str, arguments: Arguments) -> Value | None:
        """A method that neither the project nor a library row defines."""
        return None

    def created(self, instance: Obj, cls: Class) -> None:
        """An instance of a subclass of a library class, before its constructor runs."""

    def assumed(self, value: Obj, cls: External, row: Row) -> Value:
        """An annotation says that an object from outside is of this library class."""
        return value

    def copied(self, value: Value, call: LibraryCall) -> Value:
        return call.run.unknown()

    def attribute(self, holder: Obj | Proxy, name: str, site: Site) -> Value | None:
        return None

    def overridden(self, holder: Obj, name: str, site: Site) -> None:
        """A method that the project defines is taken from an object."""

    def written(self, holder: Obj, name: str, value: Value, site: Site) -> None:
        pass

    def changed(self, holder: Value) -> None:
        """Attributes of it may have been set out of sight."""

    def may_be_set_later(self, holder: Obj, name: str) -> bool:
        """Whether an attribute that is None here may hold something in a later round of the loop."""
        return False

    def item(self, holder: Obj, key: Value, site: Site, strict: bool) -> Value | None:
        return None

    def item_written(self, holder: Obj, key: Value, value: Value, site: Site | None) -> bool:
        """True if that is dealt with."""
        return False

    def entry(self, mapping: Dict, key: Value, slot: Slot | None, site: Site) -> Value:
        """An item of a dict that has a role."""
        return slot.value if slot else NONE

    def any_entry(self, holder: Obj) -> tuple[Value, Value] | None:
        """A key and a value that stand for all."""
        return None

    def elements(self, source: Obj) -> list[Value]:
        """All that iterating over it gives, if that is known."""
        return []

    def element(self, source: Obj) -> Value | None:
        """A value that stands for any of those."""
        return None

    def rebuilt(self, key: Value, value: Value) -> Value | None:
        """What a dict comprehension makes of such entries."""
        return None

    def filled(self, value: Obj) -> Condition | None:
        """When a collection is not empty."""
        return None

    def compared(self, left: Value, right: Value, site: Site) -> None:
        pass

    def ordered(self, values: Value, arguments: Arguments) -> None:
        """These are sorted, or their greatest or least is taken."""

    def picked(self, sequence: Seq, index: Value) -> None:
        """Of a sequence of unknown length, an element or a slice is taken by its place."""

    def iterator(self, source: Value, site: Site) -> Value | None:
        return None

    def option(self, name: str, site: Site) -> None:
        """The command line takes it."""

    def recovered(self, start: int, end: int, site: Site, any_error: bool, leaves: bool) -> None:
        """A handler takes a file's errors, or any, of what was walked between these numbers, and raises none."""

    def is_instance(self, value: Value, cls: Class | External) -> Condition | bool | None:
        """False says that it cannot be known, and None leaves it to the classes in view."""
        return None

    def narrowed(self, value: Obj, row: Row, when: Condition, site: Site) -> None:
        """Where `when` holds, an object is of this library class."""

    def has(self, value: Value, name: str) -> Condition | None:
        return None

    def join(self, joined: Obj, cases: list[tuple[Condition, Obj]]) -> None:
        """Make one object stand for many alternatives."""

    def escape(self, value: Value, site: Site | None, reshapes: bool) -> None:
        """Code that is not followed gets the value."""

    def follows_closures(self, value: Value) -> bool:
        """Whether it escapes with a function that mentions it."""
        return False

    def may_reshape(self, given: list[Value]) -> bool:
        """Whether unknown code can change what these arguments are to one another."""
        return False

    def may_communicate(self, site: Site) -> None:
        """A call that is not followed may wait for other ranks."""

    def made(self, result: Obj, arguments: Arguments) -> None:
        """A call that is not followed returns this."""

    def contents(self, how: str, inputs: tuple[Value, ...]) -> Contents:
        """What the result of an operator or of a library's function is made of."""
        return contents.of_operation(how, inputs)

    def handed(self, value: Value, site: Site | None) -> None:
        """It is put into an object that is not known."""

    def one_of(self, methods: list[Func], arguments: Arguments) -> None:
        """One of these is called, and it is not known which."""

    @contextmanager
    def aside(self, run: Run) -> Iterator[tuple[Run, Callable[[], Replay]]]:
        """A run for a summary, and a function that takes what it has done, to be done again."""
        other = run.sibling(self)
        yield other, lambda: lambda target, site: None

    def summarised(self, func: Func, arguments: Arguments) -> None:
        """A summary stands in for this call, so its arguments play no part."""

    def loop_end(self, start: int, broke: Condition, guards: tuple[Guard, ...]) -> None:
        """A body that began at the number `start` was walked. On the paths `broke` it does not run again."""

    def one_process(self) -> None:
        """The program raises if it has more than one rank."""

    def raised(self) -> None:
        pass
