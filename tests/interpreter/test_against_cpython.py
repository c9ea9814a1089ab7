"""Programs with no input, from `data/*.md`. The interpreter must give `result` the value that CPython gives it."""

import re
from pathlib import Path

import pytest

from fsdplint.index.queries import Index
from tests.interpreter.walking import UNKNOWN, execute, walk, write

_BLOCK = re.compile(r"^```python ?(\S*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def programs():
    for document in sorted(Path(__file__).with_name("data").glob("*.md")):
        for section in re.split(r"^## ", document.read_text(), flags=re.MULTILINE)[1:]:
            files = {name or "main.py": text for name, text in _BLOCK.findall(section)}
            yield pytest.param(files, id=f"{document.stem}: {section.splitlines()[0]}")


each_program = pytest.mark.parametrize("files", list(programs()))


def allows(walked, real):
    if isinstance(walked, list | tuple) and type(real) is type(walked):
        return len(walked) == len(real) and all(map(allows, walked, real))
    if isinstance(walked, dict) and isinstance(real, dict):
        return walked.keys() == real.keys() and all(allows(walked[key], real[key]) for key in real)
    return walked is UNKNOWN or walked == real


@each_program
def test_the_result(files, tmp_path):
    write(tmp_path, files)
    assert walk(tmp_path).value("result") == execute(tmp_path)["result"]


@each_program
def test_a_call_that_is_not_followed_costs_only_precision(files, tmp_path):
    write(tmp_path, files)
    assert allows(walk(tmp_path, Index).value("result"), execute(tmp_path)["result"])
