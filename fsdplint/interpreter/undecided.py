"""The tests of one run that the analysis cannot decide, and the bounds that keep conditions small."""

from __future__ import annotations

from collections.abc import Hashable

from fsdplint.interpreter.limits import Limits
from fsdplint.interpreter.values import ANY_RANK, CLOCK, DATA, ELEMENT, MAYBE_RANK
from fsdplint_rules.conditions import Condition, Test, holds
from fsdplint_rules.places import Site


class Tests:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.precision = limits.tests  # the most tests that one condition may keep
        self.site: Site | None = None  # of the test that is being evaluated
        self.one_sided = False  # that test has read what one rank holds, where the others hold something else
        self.by_recipe: dict[Hashable, Condition] = {}
        self.names: dict[Test, str] = {}
        self.counts: dict[int, dict[tuple[str, int], Condition]] = {}  # by a value's key: its tests against numbers
        self.equalities: dict[int, Condition] = {}  # by a value's key: it equals one of the constants seen so far

    def adjust(self) -> None:
        self.precision = self._limits.tests

    def new(self, recipe: Hashable | None = None, taint: int = 0, name: str = "") -> Condition:
        """A test that may go either way. Tests with one recipe go the same way."""
        found = self.by_recipe.get(recipe)
        if found is None:
            local = "clock" if taint & CLOCK else "data" if taint & DATA else None
            meaning = recipe if isinstance(recipe, Condition) else None
            test = Test(
                self.site, bool(taint & ANY_RANK), local, None, bool(taint & ELEMENT) or self.one_sided, meaning
            )
            self.names[test] = name
            found = holds(test)
            if recipe is not None:
                self.by_recipe[recipe] = found
        return found

    def failure(self) -> Condition:
        """The body of a `try` raises."""
        return holds(Test(self.site, failure=True))

    def bounded(self, condition: Condition, scale: float = 1) -> Condition:
        """A condition of many tests becomes one new test, for each rank: exact ones would grow without bound."""
        limit = max(1, self.precision * scale)
        if condition.length <= limit:
            return condition
        return condition.by_cases(lambda part: part if part.length <= limit else self._widened(part))

    def _widened(self, condition: Condition) -> Condition:
        if condition in self.by_recipe:
            return self.by_recipe[condition]
        if ~condition in self.by_recipe:
            return ~self.by_recipe[~condition]
        hidden = MAYBE_RANK if any(test.may_hide_rank for test in condition.tests) else 0
        names = {word for test in condition.tests for word in self.names.get(test, "").split()}
        return self.new(condition, hidden, " ".join(sorted(names))[:600])

    def here(self, condition: Condition, path: Condition, scale: float) -> Condition:
        """An old condition, as it is to be used on this path."""
        return condition if condition.length <= self.precision * scale else self.bounded(condition.given(path), scale)

    def narrowed(self, path: Condition, condition: Condition) -> Condition:
        """`path & condition`. On a long path, one that mixes tests can double its size, so it is widened first."""
        if path.length <= 2 * self.precision:
            return path & condition
        return path & self.bounded(condition.given(path), 1 / 4)
