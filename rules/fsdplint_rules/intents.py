"""What a fix should do. The linter builds the edits, and offers no fix where the source does not fit an intent.

A template is Python source in which `{0}`, `{1}` stand for the text of `parts`, and `{{torch.save}}` for a qualified
name, which is spelled as the file's imports allow, or else imported.
"""

from __future__ import annotations

from dataclasses import dataclass

from fsdplint_rules.places import Site


@dataclass(frozen=True)
class Part:
    """An expression, found from a site by steps.

    A step is "receiver" (`x` of `x.f()` or `x.a`), "callee", "arguments" (all of a call's, as text), "target" (what
    the statement assigns the value to), or an argument as "position:keyword", such as "0:obj".
    """

    site: Site
    steps: tuple[str, ...] = ()


@dataclass(frozen=True)
class Replace:
    target: Part
    template: str
    parts: tuple[Part, ...] = ()


@dataclass(frozen=True)
class SetKeyword:
    call: Site
    name: str
    template: str
    parts: tuple[Part, ...] = ()


@dataclass(frozen=True)
class Insert:
    """A new statement next to the one that holds `anchor`. Names in `parts` must be bound there."""

    anchor: Site
    template: str
    parts: tuple[Part, ...] = ()
    before: bool = False


@dataclass(frozen=True)
class Hoist:
    """Take a collective out of a rank test, so that all ranks make it; what uses its result stays guarded."""

    call: Site
    guard: Site


@dataclass(frozen=True)
class MoveAfter:
    """Move the statement that holds `moved` below the one that holds `anchor`, with what must follow it."""

    moved: Site
    anchor: Site


@dataclass(frozen=True)
class Unrecord:
    """Leave arguments out of a `save_hyperparameters` call."""

    call: Site
    names: tuple[str, ...]


@dataclass(frozen=True)
class ReplaceSpan:
    """Put text in place of a span of a config file."""

    site: Site
    text: str


Intent = Replace | SetKeyword | Insert | Hoist | MoveAfter | Unrecord | ReplaceSpan


@dataclass(frozen=True)
class Fix:
    message: str  # for an unsafe fix, also what else must change
    safe: bool
    intents: tuple[Intent, ...]  # all or none
