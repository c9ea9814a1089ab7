"""Edits that leave a program's meaning as it is. Each takes and gives the text of its files, by name.

A `place` is any number: it counts round the places at which the edit can be made.
"""

from dataclasses import dataclass

import libcst as cst
import libcst.matchers as m

from tests.proofs.names import own_names

_INERT = ("{name} = {number}", "pass", "{name} = str({number})", "assert {number} >= 0", "{name} = [{number}, None]")
_RANK_HELPER = """
def {name}():
    import torch.distributed as dist
    return dist.get_rank() == 0
"""
_LAUNCHER_RANK_HELPER = """
def {name}():
    import os
    return int(os.environ.get("RANK", 0)) == 0
"""
_REDUCER = """
def {name}(value):
    import torch
    import torch.distributed as dist
    total = torch.tensor(float(value))
    count = dist.get_world_size()
    dist.barrier()
    dist.all_reduce(total)
    total = total / count
    return total.item()
"""


def _calls(*names):
    return m.Call(m.OneOf(*map(m.Name, names), *(m.Attribute(attr=m.Name(name)) for name in names)))


def _line(statement):
    return m.SimpleStatementLine([statement])


_IS_FIRST = m.Comparison(
    m.Call(m.Attribute(m.Name("dist"), m.Name("get_rank")), []), [m.ComparisonTarget(m.Equal(), m.Integer("0"))]
)
_BARRIER = m.Call(m.Attribute(m.Name("dist"), m.Name("barrier")), [])
_PREAMBLE = _line(m.Import() | m.ImportFrom() | m.Expr(m.SimpleString()))
# These mean something else in another function.
_TIED_TO_ITS_FRAME = m.OneOf(
    *(kind() for kind in (m.Return, m.Break, m.Continue, m.Yield, m.Await, m.NamedExpr, m.Global, m.Nonlocal)),
    m.Raise(exc=None),
    _calls("super", "locals", "vars", "save_hyperparameters"),
)
_BINDS = m.OneOf(
    *(kind() for kind in (m.For, m.AsName, m.Import, m.ImportFrom, m.FunctionDef, m.ClassDef, m.Match)),
    *(kind(target=~(m.Attribute() | m.Subscript())) for kind in (m.AssignTarget, m.AugAssign, m.AnnAssign, m.Del)),
)
# These may never read a variable that they name, or read it later.
_READS_LAZILY = m.OneOf(*(kind() for kind in (m.BooleanOperation, m.IfExp, m.Lambda, m.CompFor, m.If, m.Try, m.While)))


@dataclass(frozen=True)
class Rename:
    """Gives these names to the program's own functions, classes, variables, members and options, one after another."""

    place: int
    names: tuple[str, ...]

    def __call__(self, files):
        trees = _parsed(files)
        candidates = own_names(trees, [text for name, text in files.items() if name not in trees])
        chosen = [candidates[(self.place + step) % len(candidates)] for step in range(len(candidates))]
        replacements = {}
        for own, name in zip(chosen, dict.fromkeys(self.names), strict=False):
            if name not in own.neighbours:
                replacements |= own.renamed(name)
        return files | {file: _replaced(tree, replacements).code for file, tree in trees.items()}


@dataclass(frozen=True)
class Pad:
    """Puts statements that do nothing into every function, and at the top level of the script."""

    place: int
    count: int

    def __call__(self, files):
        name = _fresh(files, "unused")
        lines = (_INERT[n % len(_INERT)].format(name=f"{name}_{n}", number=n) for n in range(self.count))
        padding, edited = _statements("\n".join(lines)), {}
        for file, tree in _parsed(files).items():
            blocks = _function_bodies(tree) + [tree] * (file == "main.py")
            edited[file] = _inserted(tree, {_pick(_code(block), self.place): padding for block in blocks}).code
        return files | edited


@dataclass(frozen=True)
class Repeat:
    """Calls a harmless helper many times at the start. The script's rank tests, or barriers, go through it too."""

    count: int
    reducer: bool

    def __call__(self, files):
        tree = cst.parse_module(files["main.py"])
        started = m.findall(tree, _line(m.Expr(_calls("init_process_group"))))
        # Barriers pair up, so either all of them go through the reducer, or none does.
        barriers = sum(text.count("barrier(") for text in files.values()) == len(m.findall(tree, _BARRIER))
        if self.reducer and started:
            name = _fresh(files, "mean_of_ranks")
            helper, call, uses = _REDUCER, f"{name}(1)", m.findall(tree, _BARRIER) if barriers else []
        else:
            name = _fresh(files, "is_main_process")
            helper, call = _RANK_HELPER if started else _LAUNCHER_RANK_HELPER, f"{name}()"
            uses = m.findall(tree, _IS_FIRST) if started else []
        repeated = _statements(f"{call}\n" * self.count)
        changes = {use: lambda _: cst.parse_expression(call) for use in uses}
        changes |= {start: lambda line: cst.FlattenSentinel([line, *repeated]) for start in started}
        tree = _replaced(tree, changes)
        added = [*_statements(helper.format(name=name)), *([] if started else repeated)]
        return files | {"main.py": _inserted(tree, {_code(tree)[0]: added}).code}


@dataclass(frozen=True)
class Extract:
    """Moves a statement, a test or an assigned value to the end of a chain of helpers."""

    place: int
    depth: int
    closure: bool

    def __call__(self, files):
        trees = _parsed(files)
        places = [(file, *each) for file, tree in trees.items() for each in _extractable(tree, tree)]
        # The shared set-up would otherwise draw most of the edits.
        file, top, statement, part = _pick([each for each in places if not each[0].startswith("tiny")], self.place)
        tree, name = trees[file], _fresh(files, "part")
        closure = self.closure or bool(m.findall(part, _READS_LAZILY))
        variables = "" if closure else ", ".join(_variables(tree, part))
        whole = part is statement
        body, helpers = part if whole else cst.SimpleStatementLine([cst.Return(part)]), []
        for level in range(self.depth):
            call = f"{name}_{level}({variables})"
            helpers.append(cst.parse_statement(f"def {call}: pass").with_changes(body=cst.IndentedBlock([body])))
            body = cst.parse_statement(call if whole else f"return {call}")
        host = statement if closure else top
        changed = host.deep_replace(part, body if whole else cst.parse_expression(call))
        return files | {file: _replaced(tree, {host: lambda _: cst.FlattenSentinel([*helpers, changed])}).code}


@dataclass(frozen=True)
class AddFlags:
    """Adds options to the script, and for each a block that has nothing to do with training."""

    place: int
    count: int

    def __call__(self, files):
        tree, name = cst.parse_module(files["main.py"]), _fresh(files, "extra")
        flags = [f"{name}_{number}" for number in range(self.count)]

        def declared(parser):
            return _statements("".join(f'{parser}.add_argument("--{flag}", action="store_true")\n' for flag in flags))

        spots = [statement for block in (tree, *_function_bodies(tree)) for statement in _code(block)]
        blocks = {}
        for number, flag in enumerate(flags):
            work = ("print('on')", f"{flag}_note = {number}")[number % 2]
            block = _statements(f"if {name}_args.{flag}:\n    {work}")
            blocks.setdefault(_pick(spots, self.place + number), []).extend(block)
        first = _code(tree)[0]
        blocks[first] = [
            *_statements(f"import argparse\n{name}_parser = argparse.ArgumentParser()"),
            *declared(f"{name}_parser"),
            *_statements(f"{name}_args = {name}_parser.parse_known_args()[0]"),
            *blocks.get(first, ()),
        ]
        own = m.findall(tree, _line(m.Assign([m.AssignTarget(m.Name())], _calls("ArgumentParser"))))
        after = {line: declared(line.body[0].targets[0].target.value) for line in own}
        return files | {"main.py": _inserted(tree, blocks, after).code}


class _Replacer(cst.CSTTransformer):
    def __init__(self, changes):
        self.changes = changes

    def on_leave(self, original, updated):
        return self.changes[original](updated) if original in self.changes else updated


def _replaced(tree, changes):
    return tree.visit(_Replacer(changes))


def _inserted(tree, before, after=None):
    after = after or {}

    def between(spot):
        return lambda statement: cst.FlattenSentinel([*before.get(spot, ()), statement, *after.get(spot, ())])

    return _replaced(tree, {spot: between(spot) for spot in (*before, *after)})


def _parsed(files):
    return {name: cst.parse_module(text) for name, text in sorted(files.items()) if name.endswith(".py")}


def _statements(code):
    return list(cst.parse_module(code + "\n").body)


def _pick(options, place):
    return options[place % len(options)]


def _fresh(files, name):
    while any(name in text for text in files.values()):
        name += "x"
    return name


def _function_bodies(tree):
    return [function.body for function in m.findall(tree, m.FunctionDef(body=m.IndentedBlock()))]


def _code(block):
    """Its statements, but for docstrings and imports."""
    return [statement for statement in block.body if not m.matches(statement, _PREAMBLE)] or list(block.body)


def _extractable(node, tree, top=None, in_class=False):
    """Each part that a helper could hold, after the top-level statement and the statement that it is in."""
    for child in node.children:
        outermost = child if node is tree else top
        if isinstance(node, cst.Module | cst.IndentedBlock) and isinstance(child, cst.BaseStatement) and not in_class:
            parts = [] if m.findall(child, _BINDS) or m.matches(child, _PREAMBLE) else [child]
            if isinstance(child, cst.If | cst.While):
                parts.append(child.test)
            elif m.matches(child, _line(m.Assign(value=m.Call()) | m.Return(m.Call()))):
                parts.append(child.body[0].value)
            yield from ((outermost, child, part) for part in parts if not m.findall(part, _TIED_TO_ITS_FRAME))
        if not isinstance(child, cst.SimpleStatementLine | cst.BaseExpression):
            inside = isinstance(child, cst.ClassDef) or (in_class and not isinstance(child, cst.FunctionDef))
            yield from _extractable(child, tree, outermost, inside)


def _variables(tree, part):
    """The names that it reads, and that a function at the top level could not see or should be handed."""
    scopes = cst.MetadataWrapper(tree, unsafe_skip_copy=True).resolve(cst.metadata.ScopeProvider)

    def is_variable(binding):
        lasting = (cst.Import, cst.ImportFrom, cst.FunctionDef, cst.ClassDef)
        if isinstance(binding, cst.metadata.BuiltinAssignment):
            return False
        return not (isinstance(binding.scope, cst.metadata.GlobalScope) and isinstance(binding.node, lasting))

    names = (name for name in m.findall(part, m.Name()) if scopes.get(name))
    reads = (access for name in names for access in scopes[name].accesses[name.value] if access.node is name)
    return list(dict.fromkeys(access.node.value for access in reads if any(map(is_variable, access.referents))))
