"""What the project's index is told of a file, by Python's parser and by LibCST's alike."""

import pytest

from fsdplint.engine.sources import Sources
from fsdplint.syntax.lower import lower
from fsdplint.syntax.scan import listing
from fsdplint.syntax.source import Source

NEWER = "\nlambda: t'{0}'\ntry: pass\nexcept (), (): pass\n"


@pytest.fixture(params=["", NEWER], ids=["plain", "newer syntax"])
def outline(request, tmp_path):
    def read(text):
        file = tmp_path / "a.py"
        file.write_text(text + request.param)
        return Sources(str(tmp_path), [str(file)]).outline(str(file))

    return read


@pytest.mark.parametrize(
    ("function", "names", "attributes"),
    [
        ("def f(self): utils.io.save(self.x.state())", "utils io save", "x state"),
        ("def f(utils): utils.save()", "", "save"),
        ("def f(): utils.make().save", "utils make", "save"),
        ("def f(a): b = a; utils.io.flag = b; a.c.d = e", "utils io e", "c"),
        ("@mark\ndef f(save=save, *, a: Hint = 1) -> Out: save()", "mark save Hint Out", ""),
        ("def f():\n def g(save): save()\n g(save)", "save", ""),
        ("def f(a):\n def g(b): h(a, b)\n return lambda c: c.d", "h", "d"),
        ("def f(): return [each.x for each in each if t(each)]", "each t", "x"),
        ("def f():\n global a\n a = 1\n import m\n m.run(a)", "a m run", ""),
        ("def f():\n class C:\n  save = 1\n  def g(self): save()", "save", ""),
        ("def f():\n for a, b in c:\n  with d as e: a(b, e)\n try: pass\n except E as g: g", "c d E", ""),
        ("def f(): raise Failed(f'{a.b:{c}}', key=1)", "Failed a c", "b"),
    ],
)
def test_names_and_attributes_of_a_function(outline, function, names, attributes):
    (found,) = outline(f"{function}\nimport utils").definitions
    assert (found.names, found.attributes) == (set(names.split()), set(attributes.split()))


def test_code_outside_functions_has_its_own_names(outline):
    found = outline("import a\nb = a.c(d.e)\nclass C(Base):\n x = f\n @g\n def h(self): i.j\nb()")
    assert (found.names, found.attributes) == ({"a", "b", "c", "d", "Base", "f"}, {"e"})


def test_imports_come_from_anywhere(outline):
    found = outline("import a.b.c, d.e as f\nfrom . import g\nfrom ..h import *\ndef i():\n from j.k import l as m")
    assert set(found.imports) == {("a", "a.b.c"), ("f", "d.e"), ("g", ".g"), ("*", "..h"), ("m", "j.k.l")}


def test_classes_and_decorators(outline):
    found = outline(
        "@REG.register('a')\nclass A(nn.Module, Generic[T], metaclass=M):\n class B: pass\n"
        " @a.b\n @c(d)\n def f(self):\n  class C(A): pass"
    )
    assert {(each.name, each.bases, each.decorators) for each in found.classes} == {
        ("A", ("Module", "Generic"), ("REG", "register")),
        ("B", (), ()),
        ("C", ("A",), ()),
    }
    assert [each.decorators for each in found.definitions] == [("a", "b", "c")]


def test_variables_gather_what_their_values_load(outline):
    found = outline("import m\nA = {1: m.f}\nif t:\n A = g\ntry: B, *C = h\nfinally: D: T = 1\nE: T\nclass K: F = i")
    assert dict(found.variables) == {"A": {"m", "f", "g"}, "B": {"h"}, "C": {"h"}, "D": set()}


def test_aliases(outline):
    found = outline(
        "import x.y as z\ndump = torch.save\nwrap = partial(FSDP, a=1)\nclass A(b.B):\n"
        " def f(self):\n  self.put = io.write\n  unused = other\n  self.put()"
    )
    assert set(found.aliases) == {("z", "y"), ("dump", "save"), ("wrap", "FSDP"), ("A", "B"), ("put", "write")}


@pytest.mark.parametrize(
    ("test", "is_script"),
    [("__name__ == '__main__'", True), ("'__main__' == __name__ and a", True), ("name == '__main__'", False)],
)
def test_a_script_tests_its_name(outline, test, is_script):
    assert outline(f"if {test}: main()").is_script is is_script


def test_the_cached_listing_gives_a_function_its_words(tmp_path):
    text = "import m\n@d\ndef f(a):\n    b = m.c(a.e, g=h)  # i\n    a.j = b\n"
    file = tmp_path / "a.py"
    file.write_text(text)
    for module in (Sources(str(tmp_path), [str(file)]).module(str(file)), lower(Source.of_text("/a.py", text))):
        function = module.body[1].function
        assert (function.words, function.calls) == (set("abcdefghjm"), {"c"})
        assert module.rebound == {"j"}


def test_a_cut_is_whole_lines_from_the_first_decorator():
    function = "    @(\n  # @\n  mark)\n    def f(é):\n        return (1\n)  # end\n"
    text = f"x = 'é\f'\nclass A:\n{function}    # after\n"
    (cut,) = listing(Source.of_text("/a.py", text))[1].cuts
    assert (text[cut.start : cut.end], cut.indent) == (function, "    ")
