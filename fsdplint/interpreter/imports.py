"""Names and imports. Of a module that is imported, a run evaluates each name once, when it is first needed."""

from __future__ import annotations

import builtins
import os

from fsdplint.index.reach import TOP_LEVEL
from fsdplint.index.seeds import EVENT
from fsdplint.index.top_levels import TopLevel
from fsdplint.interpreter import calls, decorators, hints, limits, statements
from fsdplint.interpreter.state import Run
from fsdplint.interpreter.values import (
    MAYBE_RANK,
    Choice,
    Const,
    Dict,
    External,
    Imported,
    ModuleRef,
    Scope,
    Seq,
    Value,
    taint_of,
)
from fsdplint.syntax import ir
from fsdplint_rules.places import Site


def run_script(run: Run) -> Scope:
    """Walk the whole top level of the file in which the run starts."""
    top = run.index.top_level(run.file)
    scope = _new_scope(run, run.file, top)
    scope.names["__name__"] = Const("__main__")
    _evaluate(run, scope, top.module.body if top else ())
    return scope


def scope_of(run: Run, file: str) -> Scope:
    if file not in run.modules:
        top = run.index.top_level(file)
        scope = _new_scope(run, file, top)
        acts = run.index.reach(file, TOP_LEVEL) & EVENT and not run.index.ask("script", file)
        if top and acts and not run.summarising:
            _evaluate(run, scope, top.module.body)  # importing it may start the job
        elif top:
            scope.pending = set(top.names)
            _need(run, scope, "*")
    return run.modules[file]


def _new_scope(run: Run, file: str, top: TopLevel | None) -> Scope:
    scope = run.modules[file] = Scope(file, rebound=top.module.rebound if top else frozenset())
    scope.names["__name__"] = Const(file)
    for line in run.index.ask("registries", file).splitlines():
        registry, holder, name = line.split("\t")
        scope.registries.setdefault(registry, []).append((holder, name))
    return scope


def _evaluate(run: Run, scope: Scope, block: ir.Block) -> None:
    born = scope.born
    with run.apart(scope):
        statements.body(run, block)
    scope.born = born


def _need(run: Run, scope: Scope, name: str) -> None:
    if name in scope.pending and (top := run.index.top_level(scope.file)):
        scope.pending.remove(name)
        block = top.slice(name)
        if len(block) == 1 and isinstance(block[0], ir.Import | ir.Define | ir.Class):
            statements.define(run, scope, block[0])
            return
        # `a, b = f()` gives both their values at once.
        scope.pending -= {other for other in top.bound_with(name) if top.slice(other) == block}
        _evaluate(run, scope, block)
        if isinstance(value := scope.names.get(name), Dict | Seq) and not value.slots:
            value.open = True  # code that is not in view fills it


def top_name(run: Run, scope: Scope, name: str) -> Value | None:
    """What a module binds to a name, with an import not yet followed."""
    if scope.pending:
        _need(run, scope, name)
    if name in scope.registries and name in scope.names:
        decorators.fill_registry(run, scope, name)
    return scope.names.get(name)


def lookup(run: Run, name: str, scope: Scope) -> Value:
    while name not in scope.names and scope.parent is not None:
        scope = scope.parent
    found = _own(run, scope, name)
    placeholder = isinstance(found, Const) and found.value in (None, 0, -1, 1)
    if placeholder and not run.whole and scope.parent is None and _is_set_later(run, scope, name):
        found = scope.names[name] = hints.guessed(run, run.unknown(hints.name_taint(name), name), name.lower())
    if found is None:
        found = scope.names[name] = External(f"builtins.{name}")
    return found


def _is_set_later(run: Run, scope: Scope, name: str) -> bool:
    """A function that an unseen caller may already have run declares the name `global`."""
    top = run.index.top_level(scope.file)
    defined = (each.function for each in (top.module.body if top else ()) if isinstance(each, ir.Define))
    users = (function for function in defined if name in function.words)
    return any(isinstance(each, ir.Outer) and name in each.names for user in users for each in user.code().body)


def forget_ranks(run: Run) -> None:
    """That one entry set a global on some ranks only says nothing of the next."""
    for scope, name in run.globals_set:
        if taint_of(value := scope.names[name]) & MAYBE_RANK and isinstance(value, Choice):
            scope.names[name] = run.unknown(name=name)
    run.globals_set.clear()


def bind(run: Run, name: str, value: Value) -> None:
    scope = run.frame.scope
    if kind := scope.outer.get(name):
        while scope.parent is not None:
            scope = scope.parent
            if kind == "nonlocal" and name in scope.names:
                break
        top_name(run, scope, name)
        run.globals_set.append((scope, name))
    old = scope.names.get(name)
    scope.names[name] = value if isinstance(old, Imported) else run.store(old, value, scope.born)


def _own(run: Run, scope: Scope, name: str) -> Value | None:
    found = scope.names.get(name) if scope.parent else top_name(run, scope, name)
    if isinstance(found, Imported):
        return resolve(run, found)
    if found is None and scope.stars and not hasattr(builtins, name) and len(scope.stars) <= limits.STARS:
        return _from_stars(run, scope, name)
    return found


def _from_stars(run: Run, scope: Scope, name: str) -> Value | None:
    stars, scope.stars = scope.stars, []  # modules can import each other
    try:
        for target in reversed(stars):
            module = resolve(run, Imported(target, Site(scope.file)))
            if isinstance(module, External) and run.library.row(run.library.join(module.name, name)):
                return member(run, module, name)
            file = run.index.ask("file", module.path) if isinstance(module, ModuleRef) else ""
            likely = file.endswith("__init__.py") or (file and run.index.ask("word", name, file))
            if likely and (found := _own(run, scope_of(run, file), name)):
                return found
        return None
    finally:
        scope.stars = stars


def resolve(run: Run, imported: Imported) -> Value:
    if imported.value is None:
        imported.value = run.unknown()  # for an import cycle
        imported.value = _follow(run, imported.target, imported.site)
    return imported.value


def _follow(run: Run, target: str, site: Site) -> Value:
    parts = [part for part in target.split(".") if part]
    folder = os.path.dirname(site.file)
    value: Value
    if dots := len(target) - len(target.lstrip(".")):
        for _ in range(dots - 1):
            folder = os.path.dirname(folder)
        value = ModuleRef(folder, run.index.ask("dotted", os.path.join(folder, "__init__.py")))
    else:
        top = parts.pop(0)
        path = run.index.ask("top", top, folder)
        value = ModuleRef(path, top) if path else External(run.library.join("", top), top, site)
    for position, part in enumerate(parts):
        below = isinstance(value, ModuleRef) and position < len(parts) - 1 and _submodule(run, value, part)
        value = below or (member(run, value, part, site) if isinstance(value, ModuleRef | External) else run.unknown())
    return value


def _submodule(run: Run, module: ModuleRef, name: str) -> ModuleRef | None:
    path = os.path.join(module.path, name)
    return ModuleRef(path, f"{module.dotted}.{name}") if run.index.ask("file", path) else None


def member(run: Run, module: ModuleRef | External, name: str, site: Site | None = None) -> Value:
    """`module.name`. A library model goes before the project's own code for the same name."""
    if isinstance(module, External):
        return _external(run, module, name, site)
    dotted = f"{module.dotted}.{name}"
    if run.library.row(canonical := run.library.canonical(dotted)):
        return _read(run, External(canonical, dotted, site), site)
    file = run.index.ask("file", module.path)
    if file not in ("", "-") and (run.index.ask("word", name, file) or not _submodule(run, module, name)):
        scope = scope_of(run, file)
        bound = top_name(run, scope, name)
        # `from . import x` in a package's `__init__.py` names the submodule, not itself.
        circular = isinstance(bound, Imported) and bound.target in (f".{name}", dotted)
        if not circular and (found := _own(run, scope, name)):
            return found
    return _submodule(run, module, name) or External(canonical, dotted, site)


def _external(run: Run, parent: External, name: str, site: Site | None) -> Value:
    joined = run.library.join(parent.name, name)
    if not run.library.row(joined) and run.library.row(parent.name):
        inherited = run.library.member(parent.name, name)
        joined = inherited.name if inherited else joined
    return _read(run, External(joined, f"{parent.spelled}.{name}", parent.site), site)


def _read(run: Run, value: External, site: Site | None) -> Value:
    row = run.library.row(value.name)
    if row and row.attribute and (where := site or value.site):
        return calls.read_attribute(run, row, None, where)
    return value
