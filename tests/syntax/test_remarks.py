import pytest

from fsdplint.syntax.mask import without_remarks


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ('"""Module."""\nx = 1\n', '""\nx = 1\n'),
        ('def f(a="("):  # )\n\n    r"""One.\n\n    Two."""\n    return a\n', 'def f(a="("):\n    r""\n    return a\n'),
        ("class A:\n    x: int\n    'Of x.'\n", 'class A:\n    x: int\n    ""\n'),
    ],
)
def test_a_docstring_is_emptied(text, kept):
    assert without_remarks(text) == kept


@pytest.mark.parametrize(
    "text",
    [
        'x = \\\n    "value"\n',
        'x = "one" "two"\n',
        '"a" "b"\n',
        '"one".join(x)\n',
        'f"{save()}"\n',
        'x = f\n"a" if x else "b"\n',
    ],
)
def test_any_other_string_stays(text):
    assert without_remarks(text) == text


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ('x = {"a":\n    """one\n  two"""\n}\n', 'x = {"a": """one\n  two""" }\n'),
        ('f(")",  # (\n\n    "argument"\n)\ng()\n', 'f(")", "argument" )\ng()\n'),
        ("f(a \\\n    if b\n    else c)\n", "f(a \\\nif b else c)\n"),
    ],
)
def test_lines_in_brackets_are_joined(text, kept):
    assert without_remarks(text) == kept
