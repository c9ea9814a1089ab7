"""What a fix should do. The linter builds the edits, and offers no fix where the source does not fit an intent.

A template is Python source in which `{0}`, `{1}` stand for the text of `parts`, and `{{torch.save}}` for a qualified
name, which is spelled as the file's imports allow, or else imported. `{{new:rest}}` is a variable that the function
does not use yet. Other braces stand for themselves. A part that the template leaves out must still be found. Keys,
paths and other values of the program come in as parts only: what the analysis found is true of one caller only.

`collective` says that the new code communicates, and gives the event that it serves. An expression is then computed
outside that event's rank tests; a statement that would lie under one gives no fix.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields

from fsdplint_rules.facts.things import At
from fsdplint_rules.places import Site


@dataclass(frozen=True)
class Part:
    """An expression, found from a site by steps. Where it is used, its names must be bound and mean the same.

    "receiver"        `x` of `x.f()`, `x.a` or `x[k]`
    "callee"          `f` of `f()`
    "0:obj"           an argument, by position or keyword; either half may be empty
    "arguments"       all of a call's, as text; "rest:params" leaves out the first, or else the one of that name
    "index"           `k` of `x[k]`
    "key"             the key under which this value is put into a dict
    "keys:2"          as text, the subscripts that lead down to this value through so many dicts
    "parent"          the expression around this one
    "target"          what the statement assigns the value to, also through a `return`; "target:1" is one of a tuple
    "value"           what was last assigned to this name
    "statement"       the simple statement that holds it
    "call:f", "attribute:a", "name", "del"
                      go nowhere, but require a call of `f`, an `x.a`, a plain or dotted name, or a lone `del` target
    "alone", "passed" require an expression that is a whole statement, or an argument of a call
    "string", "literal", "subscript"
                      require a plain string literal, any constant that is written out, or an `x[k]`
    "pure"            requires an expression that can be computed twice
    "always"          requires a call that no test in its function can skip
    "finished"        refuses a call that leaves a file open, or work running, at the end of its block
    "compared"        requires code under a test such as `loss < best`, and under none such as `step % 100 == 0`
    "unopened"        requires a value whose variable is only saved, loaded, tested or returned
    "unfiltered"      requires a call whose result keeps all its entries, as far as its function shows
    "assignment"      requires an assignment to something that is never changed in place
    "optional"        says that it can be None, so that the new code must test for that
    "sole"            refuses a parameter to which the file's calls give different things
    "entry"           requires a name, or the whole value under one key of a dict
    "for:save"        requires a value whose dict is made just for a call such as `save`, and is not shared or kept
    "plain options"   requires that the command-line parsers of its file make only plain data
    "only:a,b"        requires a call with no arguments but these
    """

    site: Site
    steps: tuple[str, ...] = ()


@dataclass(frozen=True)
class Require:
    """No edit, but the source must have this part."""

    part: Part
    otherwise: str = ""  # if given, a fix without the part is only unsafe, for this reason


@dataclass(frozen=True)
class Replace:
    target: Part
    template: str
    parts: tuple[Part, ...] = ()
    collective: At | None = None


@dataclass(frozen=True)
class SetKeyword:
    call: Site
    name: str
    template: str
    parts: tuple[Part, ...] = ()
    collective: At | None = None


@dataclass(frozen=True)
class AddEntry:
    """A new entry after the one that holds `beside`, in a dict display or a `dict(...)` call."""

    beside: Site
    key: str
    template: str
    parts: tuple[Part, ...] = ()


@dataclass(frozen=True)
class DropEntry:
    """Take the entry whose value is `value` out of its dict display."""

    value: Site


@dataclass(frozen=True)
class Insert:
    """A new statement next to the one that holds `anchor`, or next to the whole `if` when `anchor` is its test."""

    anchor: Site
    template: str
    parts: tuple[Part, ...] = ()
    before: bool = False
    collective: At | None = None


@dataclass(frozen=True)
class Enclose:
    """Put the statement that holds `anchor` under a header, such as `if {0}:`."""

    anchor: Site
    template: str
    parts: tuple[Part, ...] = ()
    collective: At | None = None


@dataclass(frozen=True)
class Hoist:
    """Take a collective out of its rank tests, so that all ranks make it; what uses its result stays guarded.

    `guards` are all of those tests; of an `and` or `or`, the operands that depend on the rank.
    """

    call: Site
    guards: tuple[Site, ...]


@dataclass(frozen=True)
class MoveAfter:
    """Move the statement that holds `moved` below the one that holds `anchor`, with what must follow it."""

    moved: Site
    anchor: Site
    flattens: bool = False  # after `anchor`, parameters have lost their names and shapes
    restores: bool = False  # it changes the objects that it is given, so it cannot pass code that uses them


@dataclass(frozen=True)
class MoveBefore:
    """Move the statement that holds `moved` above the one that holds `anchor`."""

    moved: Site
    anchor: Site


@dataclass(frozen=True)
class SetUpApart:
    """Split `model, optimizer = x.setup(model, optimizer)`, and build the optimizer between the halves."""

    optimizer: Site  # where it is built
    call: Site
    method: str  # takes the other arguments: "setup_optimizers" or "prepare"
    flattens: bool = False


@dataclass(frozen=True)
class SetUpTogether:
    """Join `model = x.prepare(model)` to the later call that prepares its optimizer."""

    model_call: Site
    optimizer_call: Site


@dataclass(frozen=True)
class AssignBack:
    """Turn `x.prepare(a, b)` into `a, b = x.prepare(a, b)`."""

    call: Site
    hides: bool = False  # the wrapper does not pass on the module's own attributes


@dataclass(frozen=True)
class BuildOnce:
    """Return early from the method that holds `site`, once an attribute that `__init__` sets to None is built."""

    site: Site


@dataclass(frozen=True)
class Reimport:
    """Make an import statement take from the package `new` what it takes from `old`."""

    statement: Site
    old: str
    new: str


@dataclass(frozen=True)
class Unrecord:
    """Leave arguments out of a `save_hyperparameters` call."""

    call: Site
    names: tuple[str, ...]


@dataclass(frozen=True)
class Resupply:
    """Pass `Class.load_from_checkpoint` an argument, made as where that file constructs the class."""

    load: Site
    recorded: Site  # the `save_hyperparameters` call
    name: str


@dataclass(frozen=True)
class ReplaceSpan:
    """Put text in place of a span of a config file. A line break in it follows the file's."""

    site: Site
    text: str


@dataclass(frozen=True)
class FirstOf:
    """The first of several ways that fits the source. An empty last way makes the others optional."""

    ways: tuple[tuple[Intent, ...], ...]


Intent = (
    Require
    | Replace
    | SetKeyword
    | AddEntry
    | DropEntry
    | Insert
    | Enclose
    | Hoist
    | MoveAfter
    | MoveBefore
    | SetUpApart
    | SetUpTogether
    | AssignBack
    | BuildOnce
    | Reimport
    | Unrecord
    | Resupply
    | ReplaceSpan
    | FirstOf
)


def leaves(intents: Iterable[Intent]) -> Iterator[Intent]:
    """Those that may edit something, of every way."""
    for intent in intents:
        if isinstance(intent, FirstOf):
            yield from (leaf for way in intent.ways for leaf in leaves(way))
        elif not isinstance(intent, Require):
            yield intent


def site_of(intent: Intent) -> Site:
    """Where it edits, which is its first field."""
    first: Site | Part = getattr(intent, fields(intent)[0].name)
    return first.site if isinstance(first, Part) else first


@dataclass(frozen=True)
class Precondition:
    holds: bool
    otherwise: str  # what else changes, or may, if it does not


@dataclass(frozen=True)
class Route:
    """The calls by which the program comes to a place where a fix makes the ranks meet."""

    site: Site | None
    calls: tuple[Site, ...] = ()  # outermost first
    settled: int = 0  # so many of the calls and the site lead to a collective already, so all ranks make them
    whole: bool = False  # it begins at a program's start
    tests: tuple[Site, ...] = ()  # those, apart from the rank's, on which it depends


@dataclass(frozen=True)
class Fix:
    """Unsafe, unless it has preconditions and they all hold. The linter then checks those on the source text."""

    message: str  # with no preconditions, it also says after a semicolon what else changes
    intents: tuple[Intent, ...]  # all or none
    preconditions: tuple[Precondition, ...] = ()
    routes: tuple[Route, ...] = ()

    @property
    def safe(self) -> bool:
        return bool(self.preconditions) and not self.doubts

    @property
    def doubts(self) -> tuple[str, ...]:
        return tuple(each.otherwise for each in self.preconditions if not each.holds)
