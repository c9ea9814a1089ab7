"""Walks a small project with the interpreter alone, and runs it with CPython."""

import runpy
import sys
import textwrap
from dataclasses import dataclass

from fsdplint.engine.sources import Sources
from fsdplint.index.queries import Index
from fsdplint.index.reach import TOP_LEVEL
from fsdplint.index.seeds import EVENT
from fsdplint.interpreter import imports, predicates
from fsdplint.interpreter.hooks import Hooks
from fsdplint.interpreter.state import Run
from fsdplint.interpreter.values import MISSING, Choice, Const, Dict, Flag, Scope, Seq, Text
from fsdplint.syntax.stack import on_big_stack
from fsdplint_rules.conditions import ALWAYS, NEVER
from fsdplint_rules.library import load_library

LIBRARY = load_library()
UNKNOWN = ...


class FollowingEverything(Index):
    """Says of every function that it may lead to an event, so that the walk enters each one."""

    def reach(self, file, name):
        return super().reach(file, name) | (0 if name == TOP_LEVEL else EVENT)


@dataclass
class Walk:
    """The state in which `main.py` ends."""

    run: Run
    scope: Scope

    def truth(self, name):
        """The condition under which a variable is true."""
        return predicates.truth(self.run, imports.lookup(self.run, name, self.scope))

    def value(self, name, when=ALWAYS):
        """A variable as Python data, with UNKNOWN for each part that has no one known value under this condition."""
        with self.run.under(when):
            return self._plain(imports.lookup(self.run, name, self.scope))

    def _plain(self, value):
        match self.run.narrow(value):
            case Const(constant):
                return constant
            case Text(text) if "{" not in text:
                return text
            case Flag(condition) if condition.given(self.run.pc) in (ALWAYS, NEVER):
                return self.run.pc.implies(condition)
            case Seq(slots, open=False, kind=kind):
                items = [self._plain(slot.value) for slot in slots if self.run.narrow(slot.value) is not MISSING]
                return {"tuple": tuple, "set": set}.get(kind, list)(items)
            case Dict(slots, open=False):
                present = {key: slot.value for key, slot in slots.items() if self.run.narrow(slot.value) is not MISSING}
                return {key: self._plain(item) for key, item in present.items()}
            case Choice() as choice:
                first, *others = (self._plain(option) for _, option in self.run.split(choice))
                return first if all(other == first for other in others) else UNKNOWN
        return UNKNOWN


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))


def walk(folder, index=FollowingEverything):
    def work():
        sources = Sources(str(folder), sorted(map(str, folder.rglob("*.py"))))
        run = Run(index(sources, LIBRARY), str(folder / "main.py"), Hooks())
        return Walk(run, imports.run_script(run))

    return on_big_stack(work)


def execute(folder, **names):
    """The globals with which `main.py` ends under CPython."""
    before = set(sys.modules)
    sys.path.insert(0, str(folder))
    try:
        return runpy.run_path(str(folder / "main.py"), names, "__main__")
    finally:
        sys.path.remove(str(folder))
        for name in set(sys.modules) - before:
            if str(folder) in repr(sys.modules[name]):
                del sys.modules[name]
