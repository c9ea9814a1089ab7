"""How values were computed, and what loops did to them. It is noted during a walk, and asked afterwards.

A term stands for a value: an object's key, `(constant,)`, `("text", text)`, or a choice or a list itself.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from fsdplint.interpreter.values import Choice, Const, External, Obj, Seq, Text, Value
from fsdplint_rules.conditions import ALWAYS, NEVER, Condition
from fsdplint_rules.places import Site

Term = Hashable
# The first parts of recipes that no expression spells out.
ANY, PART, INITIALLY, RANGE, PADDED, OPENED = "one of", "part of", "initially", "range from", "padded", "opened"
RESUMED = "resumed"  # the step that a load returns; the load's number follows
_SAME_NUMBER = ("int", "item", PADDED, ANY)
_SAME_NAME = (ANY, PADDED, OPENED, "os.path.basename")
_CONSTANT_FROM = (INITIALLY, ANY, "unary", "-", "*", "builtins.float", "torch.tensor")
_INFINITE = ("inf", "Inf", "infty", "maxsize", "max")
_PLACEHOLDER = re.compile(r"\{(\d+)\}")


@dataclass(frozen=True, slots=True)
class Loop:
    site: Site
    outer: tuple[int, ...]
    element: Value  # of its first round
    when: Condition
    level: int  # tests above it were made after the loop began
    depth: int  # of calls

    def part(self, position: int) -> Value:
        """Of the pair that `enumerate` gives, or else the whole element."""
        element = self.element
        return element.slots[position].value if isinstance(element, Seq) and element.slots else element


@dataclass(frozen=True, slots=True)
class Update:
    """An assignment in a loop."""

    old: Value | None
    new: Value
    when: Condition
    loops: tuple[int, ...]
    order: int
    depth: int


@dataclass(frozen=True, slots=True)
class Comparison:
    """`smaller < larger`, or `<=`, in a loop."""

    smaller: Value
    larger: Value
    holds: Condition
    when: Condition
    loops: tuple[int, ...]
    order: int
    site: Site


@dataclass(frozen=True, slots=True)
class Increment:
    """`+= 1` in a loop."""

    old: Value
    when: Condition
    loops: tuple[int, ...]
    site: Site


def term_of(value: Value) -> Term:
    if isinstance(value, Obj):
        return value.key
    if isinstance(value, Const):
        return (value.value,)
    return ("text", value.text) if isinstance(value, Text) else value.name if isinstance(value, External) else value


def parts_of(text: str) -> list[int]:
    return [int(number) for number in _PLACEHOLDER.findall(text)]


@dataclass
class History:
    recipes: dict[int, Hashable] = field(default_factory=dict)  # by key
    parsed: dict[int, Site] = field(default_factory=dict)  # by key: the call of `int` that gave it
    assigned: dict[Value, Site] = field(default_factory=dict)  # where a value first got a name, outside any loop
    loops: dict[int, Loop] = field(default_factory=dict)
    updates: list[Update] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    increments: list[Increment] = field(default_factory=list)

    def made(self, value: Obj, how: str, *inputs: Value) -> Obj:
        """Say where a value with a key of its own comes from."""
        self.recipes[value.key] = (how, *map(term_of, inputs))
        return value

    def recipe(self, term: Term) -> tuple[Term, ...]:
        found = self.recipes.get(term) if type(term) is int else None
        return found if isinstance(found, tuple) else ()

    def how(self, term: Term) -> Term:
        """The operation that gave it; for an attribute or an entry, what it was read from."""
        return next(iter(self.recipe(term)), None)

    def sources(self, term: Term) -> set[int]:
        """The keys of all that it was computed from, and its own."""
        seen, pending = set[Term](), [term]
        while pending:
            if (each := pending.pop()) not in seen:
                seen.add(each)
                pending += self._inputs(each)
        return {each for each in seen if type(each) is int}

    def _inputs(self, term: Term) -> list[Term]:
        if type(term) is not int:
            return _inside(term)
        recipe = self.recipes.get(term)
        if isinstance(recipe, tuple) and recipe[0] not in ("text", "up"):
            return list(recipe)
        return list(parts_of(recipe)) if isinstance(recipe, str) else [recipe]

    def spelling(self, term: Term) -> set[int]:
        """The keys of the values that a text is put together from, as they are."""
        seen, pending = set[Term](), [term]
        while pending:
            if (each := pending.pop()) not in seen:
                seen.add(each)
                pending += self.recipe(each)[1:] if self.how(each) in _SAME_NAME else _inside(self._choice(each))
        return {each for each in seen if type(each) is int}

    def _choice(self, term: Term) -> Term:
        """In a text, a choice goes by a key."""
        found = self.recipes.get(term) if type(term) is int else None
        return found if isinstance(found, Choice) else term

    def cases(
        self, term: Term, when: Condition = ALWAYS, until: frozenset[Term] = frozenset()
    ) -> Iterator[tuple[Condition, Term, int]]:
        """A number as a term and a constant that is added to it, for each way that it can be. It stops at `until`."""
        term = self._choice(term)
        recipe = self.recipe(term)
        if term in until:
            yield when, term, 0
        elif isinstance(term, Choice):
            for condition, option in term.options:
                if (both := when & condition) is not NEVER:
                    yield from self.cases(term_of(option), both, until)
                when &= ~condition
        elif len(recipe) == 2 and recipe[0] in _SAME_NUMBER:
            yield from self.cases(recipe[1], when, until)
        elif len(recipe) == 3 and recipe[0] in ("+", "-") and (added := _addend(recipe)):
            rest, number = added
            yield from ((case, base, offset + number) for case, base, offset in self.cases(rest, when, until))
        elif isinstance(term, tuple) and term[0] == "text" and (only := _PLACEHOLDER.fullmatch(str(term[-1]))):
            yield from self.cases(int(only[1]), when, until)
        else:
            yield when, term, 0

    def is_constant(self, term: Term) -> bool:
        """It is, or starts as, a number that is written in the program."""
        if isinstance(term, Choice):
            return all(self.is_constant(term_of(option)) for _, option in term.options)
        if isinstance(term, str):
            return term.rpartition(".")[2] in _INFINITE
        if recipe := self.recipe(term):
            return recipe[0] in _CONSTANT_FROM and all(map(self.is_constant, recipe[1:]))
        return isinstance(term, tuple) and len(term) == 1 and term[0] is not None

    def start_of(self, loop: int) -> Term | None:
        """The first number of the `range`, `enumerate` or `count` that a loop goes through."""
        recipe = self.recipe(term_of(self.loops[loop].part(0)))
        recipe = self.recipe(recipe[0]) if recipe[1:] == ("[]",) else recipe
        return recipe[1] if recipe[:1] == (RANGE,) else None

    def name_of(self, term: Term) -> str:
        """Of an attribute that was never seen written, such as an option."""
        recipe = self.recipe(term)
        return recipe[1] if len(recipe) == 2 and type(recipe[0]) is int and isinstance(recipe[1], str) else ""


def _inside(term: Term) -> list[Term]:
    if isinstance(term, Choice):
        return [term_of(option) for _, option in term.options]
    if isinstance(term, Seq):
        return [term_of(slot.value) for slot in term.slots]
    if isinstance(term, tuple) and len(term) == 2 and term[0] in ("text", "up"):
        return list(parts_of(str(term[1])))
    return []


def _addend(recipe: tuple[Term, ...]) -> tuple[Term, int] | None:
    op, left, right = recipe
    for rest, other in ((left, right), (right, left))[: 1 + (op == "+")]:
        if isinstance(other, tuple) and len(other) == 1 and type(other[0]) is int:
            return rest, other[0] if op == "+" else -other[0]
    return None
