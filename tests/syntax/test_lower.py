"""The lowered tree, held against Python's own parser."""

import ast
import dataclasses
import os

import pytest

from fsdplint.syntax import ir
from fsdplint.syntax.locate import Located
from fsdplint.syntax.lower import Lowered, checked_layout, lower
from fsdplint.syntax.scan import listing
from fsdplint.syntax.source import Source
from fsdplint.syntax.stack import on_big_stack

AWKWARD = '''\
"""def not_a_function(): hidden()"""
import a.b, c as d
from .. import e
@decorate(
    first(),
)
# between
@other
async def top(x, /, y=default(), *rest, z: hint() = 1, **more) -> result():
    text = """
def inside_a_string():
    hidden()
"""
# a comment at the margin
    product = (x
@ matrix())
    total = \\
continued()
    def inner(): return nested()
    async with opened() as f, plain():
        return await f"{shown()!r:>{width()}} hidden()" 'and more'
class Outer(Base(), metaclass=Meta):
    value = attribute()
    def one_line(self): first(); second()
    class Inner:
        def twice(self): return [each(i) for i in source() if test(i)]
        def twice(self): return lambda: later()
    if flag():
        def sometimes(self):
            try: risky()
            except Error : handled()
            finally: last()
while running(): step({**base(), "k": entry()}, *spread(), key=(item[low():high()]))
'''
ODD = {
    "plain": AWKWARD,
    "form feed": AWKWARD.replace("class Outer", "\fclass Outer"),
    "split header": AWKWARD.replace("def one_line", "def \\\n one_line"),
    "tabs": AWKWARD.replace("    ", "\t"),
}
REAL = [os.path.join(os.path.dirname(ast.__file__), name) for name in ("contextlib.py", "shlex.py", "string.py")]


def source(text):
    return Source("/a.py", text.encode())


def walk(value):
    if isinstance(value, tuple):
        for item in value:
            yield from walk(item)
    elif isinstance(value, ir.Function):
        yield from walk(value.code())
    elif dataclasses.is_dataclass(value):
        yield value
        for field in dataclasses.fields(value):
            yield from walk(getattr(value, field.name))


def shape(value):
    """Everything that the analysis can see."""
    if isinstance(value, tuple):
        return [shape(item) for item in value]
    if isinstance(value, ir.Function):
        return value.name, value.words, value.calls, shape(value.code())
    if dataclasses.is_dataclass(value):
        return type(value).__name__, *(shape(getattr(value, field.name)) for field in dataclasses.fields(value))
    return type(value), value


def call_spans(text):
    located = Located(source(text))
    spans = (located.span(node.node) for node in walk(lower(source(text)).body) if isinstance(node, ir.Call))
    return {dataclasses.astuple(span) for span in spans}


def pythons_call_spans(text):
    calls = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call))
    return {(call.lineno, call.col_offset + 1, call.end_lineno, call.end_col_offset + 1) for call in calls}


@pytest.mark.parametrize("text", ODD.values(), ids=ODD)
def test_every_call_is_where_python_says(text):
    text = text.replace("{width()}", "9").replace("{shown()", "{shown")  # Python places these well only from 3.12 on
    assert call_spans(text) == pythons_call_spans(text)


@pytest.mark.parametrize("file", [file for file in REAL if os.path.isfile(file)], ids=os.path.basename)
def test_real_code_has_its_definitions_and_calls(file):
    with open(file, encoding="utf-8") as stream:
        text = stream.read()
    tree = ast.parse(text)
    wanted = {(None, node.name) for node in tree.body if isinstance(node, ast.FunctionDef)}
    for owner in (node for node in tree.body if isinstance(node, ast.ClassDef)):
        wanted |= {(owner.name, node.name) for node in owner.body if isinstance(node, ast.FunctionDef)}
    assert wanted <= {(each.owner, each.name) for each in listing(source(text))[0].definitions}
    assert {span[0] for span in call_spans(text)} <= {span[0] for span in pythons_call_spans(text)}


@pytest.mark.parametrize("text", ODD.values(), ids=ODD)
def test_the_outline_sees_code_and_not_strings(text):
    found = listing(source(text))[0]
    assert [(each.owner, each.name) for each in found.definitions] == [
        (None, "top"),
        ("Outer", "one_line"),
        ("Inner", "twice"),
        ("Inner", "twice"),
        ("Outer", "sometimes"),
    ]
    assert {"decorate", "default", "matrix", "continued", "nested", "shown"} <= found.definitions[0].calls
    assert {"Base", "attribute", "flag", "step"} <= found.calls
    assert not {"first", "risky"} & found.calls
    assert not {"hidden", "between", "not_a_function"} & found.words


def test_the_parents_of_every_call_lead_to_the_module():
    located = Located(source(AWKWARD))
    for call in (node for node in walk(lower(source(AWKWARD)).body) if isinstance(node, ir.Call)):
        node = located.cst(call.node)
        assert located.span_of(node) == located.span(call.node)
        while (parent := located.parent(node)) is not None:
            node = parent
        assert node is located.module


def test_columns_count_characters():
    assert call_spans("größe = '𝄞'; save(größe)") == {(1, 14, 1, 25)}


def test_imports_name_their_targets():
    module = lower(source("import a.b\nimport a.b as c\nfrom ..m import x as y\nfrom . import z\nfrom m import *"))
    names = [name for statement in module.body for name in statement.names]
    assert names == [("a", "a"), ("c", "a.b"), ("y", "..m.x"), ("z", ".z"), ("*", "m")]


def test_constants_are_folded():
    values = lower(source(r"""x = -1, 0x10, 1.5, "a" 'b\n', rb"\d", None""")).body[0].value.items
    assert [value.value for value in values] == [-1, 16, 1.5, "ab\n", b"\\d", None]


def test_match_becomes_an_if():
    (statement,) = lower(source("match rank:\n case 0 | 1: a()\n case Shard(): b()\n case _: c()")).body
    (either, _), (instance, _) = statement.branches
    assert [(test.op, test.right.value) for test in either.values] == [("==", 0), ("==", 1)]
    assert instance.callee.name == "isinstance"
    assert statement.otherwise[0].value.callee.name == "c"


def test_a_loop_knows_what_it_binds():
    (loop,) = lower(source("for i in r:\n a, *b = f()\n if (c := 1):\n  with g() as d: e += 1\n x.y = 1")).body
    assert set(loop.assigned) == {"a", "b", "c", "d", "e"}


def test_attributes_set_outside_constructors_are_listed():
    text = "class A:\n def __init__(s): s.fixed = 1\n def f(s):\n  s.a += 1\n  s.b, s.c = 1, 2\n  return s.d == 1\n"
    assert lower(source(text)).rebound == {"a", "b", "c"}


def test_an_edit_leaves_other_functions_as_they_were():
    before, after = "def a(): f()\ndef b(): g(1)\n", "import x\ndef new(): h()\ndef a(): f(f())\n\ndef b(): g(1) # c\n"
    old, new = (on_big_stack(lambda t=t: Lowered(source(t), checked_layout(source(t)))) for t in (before, after))
    (a, b), (_, new_a, new_b) = ([cut.key for cut in each.layout.cuts] for each in (old, new))
    assert (old.digest(b), shape(old.piece(b))) == (new.digest(new_b), shape(new.piece(new_b)))
    assert old.digest(a) != new.digest(new_a)


def test_the_shelf_gives_back_the_same_tree_without_a_parse(monkeypatch):
    text = source(AWKWARD + "x = b'\\xff', 1e999, '\\ud800', ...\n")
    first = Lowered(text, checked_layout(text), {})
    parsed = shape(first.module.body)
    monkeypatch.setattr("libcst.parse_module", None)
    assert shape(Lowered(text, first.layout, first.take_new()).module.body) == parsed


def test_only_functions_that_are_read_are_parsed_and_reported():
    text, read = source("def a(): pass\ndef b(): pass\n"), []
    lowered = Lowered(text, checked_layout(text), {}, read.append)
    lowered.module.body[1].function.code()
    assert read == [lowered.layout.cuts[1].key]
    assert set(lowered.take_new()) == {0, *read}


def test_trees_that_are_lent_to_an_edited_file_get_its_positions():
    twice = "def a(): f()\ndef a(): f()\n"
    earlier = Located(source(twice))
    calls = [node.node for node in walk(lower(source(twice)).body) if isinstance(node, ir.Call)]
    trees = [earlier.cst(call) for call in calls]
    later = Located(source("import x\n" + twice), earlier)
    assert [later.span(call).row for call in calls] == [2, 3]
    assert later.cst(calls[0]) in trees
    assert [earlier.span(call).row for call in calls] == [1, 2]
