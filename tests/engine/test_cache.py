import json
import os
import shutil
import subprocess
import sys

import pytest

from fsdplint.engine import Checker, records, store
from fsdplint.index import reach
from fsdplint.project.settings import Settings
from fsdplint.server.buffers import Buffer
from fsdplint.server.linting import Linter
from tests.engine.projects import BUILDING, SAVING, SINGLE, TRAIN, check, checker, places, write

CHECK = """
import sys
from fsdplint.engine import Checker
from fsdplint.project.settings import Settings
report = Checker(Settings(sys.argv[1]), jobs=1).check([sys.argv[1]])
print(len(report.diagnostics), *(name for name in ("libcst", "yaml", "fsdplint.analysis") if name in sys.modules))
"""


def start(project):
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.Popen([sys.executable, "-c", CHECK, project], env=env, stdout=subprocess.PIPE, text=True)


def entries(project):
    return [file for file in (project / ".fsdplint_cache").iterdir() if "." not in file.name]


def test_parallel_runs_agree_and_a_warm_one_imports_no_parser(project):
    runs = [start(project) for _ in range(3)]
    assert [run.communicate()[0].split()[0] for run in runs] == ["3"] * 3
    assert start(project).communicate()[0] == "3\n"


def test_an_edit_costs_only_the_files_that_read_it(project, analysed):
    check(project, cache=True)
    analysed.clear()
    write(project, {"kit/saving.py": SAVING.replace("path", "target")})
    report = check(project, cache=True)
    assert set(analysed) == {"saving.py", "train.py"}
    assert report == check(project)


def test_a_comment_moves_findings_without_an_analysis(project, analysed):
    check(project, cache=True)
    analysed.clear()
    write(project, {"train.py": "# one\n\n" + TRAIN})
    assert ("FSDP201", "train.py", 14) in places(check(project, cache=True), project)
    assert analysed == []


def test_so_does_an_edit_to_a_docstring(project, analysed):
    def documented(text):
        return {"kit/saving.py": SAVING.replace("path):\n", f'path):\n    """{text}"""\n')}

    write(project, documented("Saves."))
    check(project, cache=True)
    analysed.clear()
    write(project, documented("Saves it.\n\n    On rank 0."))
    report = check(project, cache=True)
    assert analysed == []
    assert report == check(project)


def test_a_half_typed_line_in_the_editor_is_not_analysed(project, analysed):
    linter, file = Linter(), str(project / "train.py")

    def findings(text):
        return linter.lint({file: Buffer("", file, text, None)}, [str(project)]).findings

    found = findings(TRAIN)
    assert found
    analysed.clear()
    assert findings(TRAIN + "x = (") == findings(TRAIN) == found
    assert analysed == []


def test_the_key_is_the_content_and_not_the_time(project, analysed, monkeypatch):
    monkeypatch.setattr("fsdplint.engine.contents._SETTLED_NS", -(10**9))
    check(project, cache=True)
    analysed.clear()
    os.utime(project / "train.py", (0, 0))
    check(project, cache=True)
    assert analysed == []
    before = (project / "single.py").stat()
    write(project, {"single.py": SINGLE.replace("== 0", ">= 0")})
    os.utime(project / "single.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert ("FSDP201", "single.py", 10) not in places(check(project, cache=True), project)


@pytest.mark.parametrize(
    ("files", "settings"),
    [
        ({"launch.yaml": "distributed_type: MULTI_GPU\n"}, {}),
        ({"kit/building.py": BUILDING.replace("return FSDP", "return ")}, {}),
        ({"kit/building/__init__.py": "def build(): pass"}, {}),
        ({}, {"sharding": "ddp"}),
        ({}, {"models": {"kit.saving.store": {"effect": "collective"}}}),
    ],
    ids=["config", "imported file", "new file", "sharding", "models"],
)
def test_whatever_a_finding_rests_on_is_part_of_the_key(project, files, settings):
    before = check(project, cache=True)
    write(project, files)
    assert check(project, cache=True, **settings) == check(project, **settings) != before


def test_other_code_of_the_tool_makes_every_entry_a_miss(project, analysed, monkeypatch):
    check(project, cache=True)
    first = list(analysed)
    monkeypatch.setattr(store, "tool_digest", lambda: "another release")
    check(project, cache=True)
    assert analysed == first * 2


def test_the_tools_digest_covers_rules_and_models(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_package_folder", lambda name: str(tmp_path / name))
    digests = set()
    for name in ("fsdplint/a/b.py", "fsdplint_rules/libraries/torch.yaml", "libcst/_version.py"):
        write(tmp_path, {name: name})
        digests.add(store.tool_digest.__wrapped__())
    assert len(digests) == 3


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b"201", b"999").replace(b"save", b"safe")],
    ids=["empty", "cut", "altered"],
)
def test_damage_only_costs_time(project, damage):
    wanted = check(project, cache=True)
    for file in entries(project):
        file.write_bytes(damage(file.read_bytes()))
    assert check(project, cache=True) == wanted


def test_any_one_entry_can_be_lost(project):
    check(project, cache=True)
    for number, file in enumerate(entries(project)):
        write(project, {"kit/saving.py": SAVING.replace("path", f"path{number}")})
        file.unlink()
        assert check(project, cache=True) == check(project)


def test_a_cache_that_cannot_be_written_only_costs_time(project):
    wanted = check(project, cache=True)
    assert check(project, cache=project / "train.py" / "under a file") == wanted
    for file in entries(project):
        file.unlink()
        file.mkdir()
    assert check(project, cache=True) == wanted
    assert len(list((project / ".fsdplint_cache").iterdir())) == len(entries(project)) + 2  # no draft is left


def test_entries_are_json_that_git_ignores(project):
    check(project)
    assert not (project / ".fsdplint_cache").exists()
    check(project, cache=True)
    assert (project / ".fsdplint_cache" / ".gitignore").read_text() == "*\n"
    assert {type(json.loads(file.read_bytes().partition(b"\n")[2])) for file in entries(project)} == {dict, list}


@pytest.mark.parametrize("tag", ["os.system", "fsdplint.engine.store.Store", "fsdplint.engine.records.import_module"])
def test_an_entry_can_build_nothing_but_data(tag):
    with pytest.raises(ValueError, match="not a class that the cache holds"):
        records.loads(json.dumps([tag, "x"]))


def test_projects_can_share_a_folder(tmp_path, monkeypatch, analysed):
    monkeypatch.setenv("FSDPLINT_CACHE_DIR", str(tmp_path / "cache"))
    write(tmp_path, {"a/one.py": SINGLE, "b/two.py": SINGLE})
    for name in "abab":
        assert len(checker(tmp_path / name, cache=True).check([tmp_path / name]).diagnostics) == 1
    assert analysed == ["one.py", "two.py"]


def test_a_deleted_project_is_not_made_again_for_its_cache(tmp_path):
    root = tmp_path / "workspace"
    write(root, {"single.py": SINGLE})
    shutil.rmtree(root)
    file = str(root / "single.py")
    report = Checker(Settings(str(root))).check([file], {file: SINGLE.encode()})
    assert (len(report.diagnostics), root.exists()) == (1, False)


def test_a_new_process_solves_the_call_graph_only_if_an_edit_changed_it(project, monkeypatch):
    solved, solve = [], reach._Solver.solution
    monkeypatch.setattr(reach._Solver, "solution", lambda self: solved.append(1) or solve(self))
    write(project, {"plain.py": "def f():\n    return 1\n"})
    before = check(project, cache=True)
    write(project, {"plain.py": "def f():\n    x = len([])\n    return x\n"})
    assert (check(project, cache=True), len(solved)) == (before, 1)
    write(project, {"plain.py": "import torch\ndef f():\n    torch.save({}, 'a.pt')\n"})
    assert check(project, cache=True).coverage.checkpoints == before.coverage.checkpoints + 1
    assert len(solved) == 2
