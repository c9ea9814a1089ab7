import ast
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fsdplint.project.documents import Document
from fsdplint.project.lexing import logical_line
from fsdplint.project.notebooks import Notebook, NotebookError


def notebook(*sources, lists=True, **layout):
    cells = [{"cell_type": "markdown", "metadata": {}, "source": ["# Café ✓"]}]
    for source in sources:
        outputs = [{"output_type": "stream", "text": ['"source": ["old"]']}]
        cells.append({"cell_type": "code", "outputs": outputs, "source": source.splitlines(True) if lists else source})
    return json.dumps({"cells": cells, "metadata": {"ratio": 1.50}, "nbformat": 4}, **layout).encode()


@pytest.mark.parametrize(
    "source",
    [
        "%matplotlib inline",
        "!pip install torch \\\n  lightning",
        "files = !ls",
        "for n in range(3):\n    !echo {n}",
        "torch.save?",
        "pip install torch",
        "%%bash\nif true; then echo '; fi",
        "%%time\nx = 1",
    ],
)
def test_magics_become_python_line_for_line(source):
    book = Notebook(notebook(source, "last = 1"))
    row = ast.parse(book.text).body[-1].lineno
    assert (row, book.position(row)) == (source.count("\n") + 3, (3, 1))


@pytest.mark.parametrize("source", ["x = (1\n  % 2)", "x = '''\n!not a magic\n'''", "x = (a\n  != b)", "env = 1"])
def test_python_that_looks_like_a_magic_stays(source):
    assert Notebook(notebook(source)).text.startswith(source + "\n")


def test_a_script_written_from_a_cell_is_checked():
    assert "import torch" in Notebook(notebook("%%writefile train.py\nimport torch")).text


@pytest.mark.parametrize(
    "layout", [{}, {"indent": 1}, {"indent": "\t", "ensure_ascii": False}, {"separators": (",", ":")}, {"lists": False}]
)
@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_an_edit_changes_no_other_byte(layout, ending):
    def saved(line):
        return notebook("%time x = 'é'", f"!ls\n{line}  # é\nlast = 1", **layout).replace(b"\n", ending) + ending

    book = Notebook(saved("old = 1"))
    assert book.encode(book.text.replace("old = 1", "new = 2\nmore = 3")) == saved("new = 2\nmore = 3")


def test_an_edit_may_not_join_cells():
    book = Notebook(notebook("a = 1", "b = 2"))
    with pytest.raises(NotebookError, match="border of a cell"):
        book.encode("a = 1\nb = 2\n")


def test_a_row_is_found_in_the_json():
    data = notebook("a = 1\nb = 2", "c = 3\nd = 4", indent=1)
    book = Notebook(data)
    for row, line in enumerate(book.text.splitlines(), 1):
        assert line.startswith("#") or line in data.decode().splitlines()[book.file_row(row) - 1]


@pytest.mark.parametrize(
    "data",
    [b"{", b"[]", b'{"worksheets": []}', b"\xff\x00", b"[" * 100_000, b'{"cells": [{"cell_type": "Code"}]}'],
    ids=range(6),
)
def test_what_is_no_notebook_is_refused(data):
    with pytest.raises(NotebookError):
        Notebook(data)


def test_another_language_has_no_python():
    document = json.loads(notebook("x <- 1")) | {"metadata": {"kernelspec": {"language": "R"}}}
    assert Notebook(json.dumps(document).encode()).text == ""


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.text("x=%!?#'\"\\( )\n\r\tf{}é", max_size=20), max_size=3))
def test_any_cells_survive_an_edit_to_another(sources):
    book = Notebook(notebook("old = 1", *sources, indent=1))
    assert book.encode(book.text.replace("old", "new")) == notebook("new = 1", *sources, indent=1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "latin-1"])
def test_a_config_is_written_back_in_its_encoding(encoding):
    document = Document("/a.yaml", "# café\r\nold: 1\r\n".encode(encoding))
    assert document.encode(document.text.replace("old", "new")) == "# café\r\nnew: 1\r\n".encode(encoding)


def test_a_config_that_would_lose_bytes_is_not_written():
    with pytest.raises(ValueError):
        Document("/a.yaml", "a: 2".encode("utf-16")[:-1]).encode("a: 1\n")


@pytest.mark.parametrize(
    "code", ["'#'", '"\\"#"', "'''\n#\n'''", 'f"{x["#"]}"', "f'{x:#x}'", "f'{{#'", "r'\\'#'", "(1,\n2)", "1 + \\\n2"]
)
def test_a_hash_in_a_string_is_no_comment(code):
    text = f"x = {code}  # real\nnext\n"
    line = logical_line(text, 0)
    assert [text[start:end] for start, end in line.comments] == ["# real"]
    assert text[line.end :] == "next\n"
