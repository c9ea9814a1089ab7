"""The small tree that the analysis walks.

`node` numbers a piece of syntax within its file; `Site(file, node)` finds its position again. Nodes compare by
identity.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(slots=True, eq=False)
class Expr:
    node: int


@dataclass(slots=True, eq=False)
class Constant(Expr):
    value: str | bytes | int | float | bool | None  # adjacent strings are joined, and `-1` is folded


@dataclass(slots=True, eq=False)
class Name(Expr):
    name: str


@dataclass(slots=True, eq=False)
class Attribute(Expr):
    value: Expr
    name: str


@dataclass(slots=True, eq=False)
class Subscript(Expr):
    value: Expr
    index: Expr  # several indices are a Sequence, and a slice is Other("slice")


@dataclass(slots=True, eq=False)
class Starred(Expr):
    value: Expr


@dataclass(slots=True, eq=False)
class Call(Expr):
    callee: Expr
    args: tuple[Expr, ...]
    keywords: tuple[tuple[str | None, Expr], ...]  # None for `**`


@dataclass(slots=True, eq=False)
class Sequence(Expr):
    kind: str  # "list", "tuple" or "set"
    items: tuple[Expr, ...]


@dataclass(slots=True, eq=False)
class Dict(Expr):
    items: tuple[tuple[Expr | None, Expr], ...]  # None for `**`


@dataclass(slots=True, eq=False)
class Formatted(Expr):
    parts: tuple[Expr, ...]  # of an f-string or t-string


@dataclass(slots=True, eq=False)
class Binary(Expr):
    op: str  # "+", "/", "%", "|", ...
    left: Expr
    right: Expr


@dataclass(slots=True, eq=False)
class Compare(Expr):
    op: str  # "==", "is not", "not in", ...; a chain becomes a Boolean "and" of pairs
    left: Expr
    right: Expr


@dataclass(slots=True, eq=False)
class Boolean(Expr):
    op: str  # "and" or "or"
    values: tuple[Expr, ...]


@dataclass(slots=True, eq=False)
class Not(Expr):
    value: Expr


@dataclass(slots=True, eq=False)
class Conditional(Expr):
    test: Expr
    then: Expr
    otherwise: Expr


@dataclass(slots=True, eq=False)
class Walrus(Expr):
    name: str
    value: Expr


@dataclass(slots=True, eq=False)
class Clause:
    target: Expr
    source: Expr
    tests: tuple[Expr, ...]


@dataclass(slots=True, eq=False)
class Comprehension(Expr):
    kind: str  # "list", "set", "generator" or "dict"
    key: Expr | None
    value: Expr
    clauses: tuple[Clause, ...]


@dataclass(slots=True, eq=False)
class Lambda(Expr):
    function: Function  # named "<lambda>"; its body is one Return


@dataclass(slots=True, eq=False)
class Yield(Expr):
    value: Expr | None


@dataclass(slots=True, eq=False)
class Other(Expr):
    """Anything else, with the expressions inside it. `await x` is lowered to `x`."""

    kind: str  # "slice", "unary", "ellipsis", "yield from", "number", or "padded" for `{n:06d}` in an f-string
    parts: tuple[Expr, ...]


@dataclass(slots=True, eq=False)
class Stmt:
    node: int


Block = tuple[Stmt, ...]


@dataclass(slots=True, eq=False)
class Evaluate(Stmt):
    value: Expr  # docstrings, `pass` and type aliases are dropped


@dataclass(slots=True, eq=False)
class Assign(Stmt):
    targets: tuple[Expr, ...]
    value: Expr | None  # None for a bare annotation
    annotation: Expr | None


@dataclass(slots=True, eq=False)
class Augment(Stmt):
    target: Expr
    op: str  # as in Binary
    value: Expr


@dataclass(slots=True, eq=False)
class Delete(Stmt):
    targets: tuple[Expr, ...]


@dataclass(slots=True, eq=False)
class Return(Stmt):
    value: Expr | None


@dataclass(slots=True, eq=False)
class Raise(Stmt):
    pass


@dataclass(slots=True, eq=False)
class Assert(Stmt):
    test: Expr


@dataclass(slots=True, eq=False)
class Jump(Stmt):
    kind: str  # "break" or "continue"


@dataclass(slots=True, eq=False)
class If(Stmt):
    """Also `match`: a value, `|` or class pattern becomes a comparison or `isinstance`, any other an Other test."""

    branches: tuple[tuple[Expr, Block], ...]  # an `elif` chain is flat
    otherwise: Block


@dataclass(slots=True, eq=False)
class Loop(Stmt):
    target: Expr | None  # None for `while`
    source: Expr  # what is iterated, or the test
    body: Block
    otherwise: Block
    assigned: tuple[str, ...]  # the plain names that the body binds, at any depth


@dataclass(slots=True, eq=False)
class With(Stmt):
    items: tuple[tuple[Expr, Expr | None], ...]
    body: Block


@dataclass(slots=True, eq=False)
class Handler:
    types: Expr | None
    name: str | None
    body: Block


@dataclass(slots=True, eq=False)
class Try(Stmt):
    body: Block
    handlers: tuple[Handler, ...]
    otherwise: Block
    final: Block


@dataclass(slots=True, eq=False)
class Import(Stmt):
    # (bound name, dotted target): `import a.b` is ("a", "a"), `import a.b as c` is ("c", "a.b"),
    # `from ..m import x` is ("x", "..m.x"), `from . import x` is ("x", ".x"), `from m import *` is ("*", "m").
    names: tuple[tuple[str, str], ...]


@dataclass(slots=True, eq=False)
class Outer(Stmt):
    names: tuple[str, ...]
    kind: str  # "global" or "nonlocal"


@dataclass(slots=True, eq=False)
class Parameter:
    node: int
    name: str
    kind: str  # "positional", "keyword", "*" or "**"
    default: Expr | None
    annotation: Expr | None


@dataclass(slots=True, eq=False)
class Code:
    """The part of a function that costs a parse."""

    node: int  # the function's name
    parameters: tuple[Parameter, ...]
    decorators: tuple[Expr, ...]
    returns: Expr | None
    body: Block
    yields: bool


@dataclass(slots=True, eq=False)
class Function:
    """A function's outline. Its code is parsed on first use."""

    name: str
    words: frozenset[str]  # the identifiers in it, decorators and signature included, outside strings and comments
    calls: frozenset[str]  # those of them that are called: `c` of `a.b.c()` or of `partial(a.b.c)`
    code: Callable[[], Code]


@dataclass(slots=True, eq=False)
class Define(Stmt):
    function: Function


@dataclass(slots=True, eq=False)
class Class(Stmt):
    name: str
    bases: tuple[Expr, ...]
    decorators: tuple[Expr, ...]
    body: Block


@dataclass(slots=True, eq=False)
class Definition:
    """A top-level function or a method, as the project's index knows it."""

    name: str
    owner: str | None  # the class
    calls: frozenset[str]
    # The bare names that it loads, but for its parameters and plain locals, and the attributes that it reads off a name
    # that the file imports: `utils.io.save` gives all three.
    names: frozenset[str]
    attributes: frozenset[str]  # the other attributes that it loads, called or not
    decorators: tuple[str, ...]  # the names in each one's callee: `@REG.register("a")` gives `REG` and `register`


@dataclass(slots=True, eq=False)
class ClassOutline:
    name: str
    bases: tuple[str, ...]  # the last name of each
    decorators: tuple[str, ...]  # as in Definition


@dataclass(slots=True, eq=False)
class Outline:
    """What can be said of a file without lowering it."""

    definitions: tuple[Definition, ...]
    calls: frozenset[str]  # called outside those definitions
    words: frozenset[str]  # every identifier outside strings and comments
    aliases: tuple[tuple[str, str], ...]  # (new, old) of `import old as new`, `new = a.old` and `class new(old)`
    names: frozenset[str]  # these two as in Definition, for the code outside those definitions
    attributes: frozenset[str]
    imports: tuple[tuple[str, str], ...]  # from anywhere in the file; as in Import, but `import a.b` is ("a", "a.b")
    classes: tuple[ClassOutline, ...]  # nested ones too
    variables: tuple[tuple[str, frozenset[str]], ...]  # assigned at the top level, with the `names` of their values
    is_script: bool  # it tests for `__name__ == "__main__"`


@dataclass(slots=True, eq=False)
class Module:
    file: str
    body: Block
    rebound: frozenset[str]  # attribute names that are assigned (`x.name =`, `x.name +=`) outside any `__init__`
