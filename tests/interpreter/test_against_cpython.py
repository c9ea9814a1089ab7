"""Programs with no input, from `data/*.md`. The interpreter must give `result` the value that CPython gives it."""

import re
from pathlib import Path

import pytest

from tests.interpreter.walking import execute, walk, write

_BLOCK = re.compile(r"^```python ?(\S*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def programs():
    for document in sorted(Path(__file__).with_name("data").glob("*.md")):
        for section in re.split(r"^## ", document.read_text(), flags=re.MULTILINE)[1:]:
            files = {name or "main.py": text for name, text in _BLOCK.findall(section)}
            yield pytest.param(files, id=f"{document.stem}: {section.splitlines()[0]}")


@pytest.mark.parametrize("files", list(programs()))
def test_the_result(files, tmp_path):
    write(tmp_path, files)
    assert walk(tmp_path).value("result") == execute(tmp_path)["result"]
