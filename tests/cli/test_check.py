import json
import re
from pathlib import Path

import pytest

from fsdplint.reports.formats import FORMATS
from tests.cli.sources import CLIP, FABRIC_SCHEDULER, RAW_MODULE, SAVE_ON_MAIN

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    ("source", "arguments", "status"),
    [
        ("import torch\n", (), 0),
        (CLIP, (), 1),
        (CLIP, ("check",), 1),
        (CLIP, ("a.py",), 1),
        (CLIP, ("--no-cache", "-j", "2", "."), 1),
        (RAW_MODULE, (), 0),
        (RAW_MODULE, ("--fail-on", "warning"), 1),
    ],
    ids=range(7),
)
def test_status(project, source, arguments, status):
    project.write({"a.py": source})
    finished = project.run(*arguments)
    assert (finished.status, finished.err) == (status, "")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("gone.py", "'gone.py' is no file or folder"),
        ("explian FSDP201", "did you mean `fsdplint explain`?"),
        ("--frobnicate", "--frobnicate"),
        ("--select FSDP999", "--select: no rule is called 'FSDP999'"),
        ("--select ,", "--select: it names no rule"),
        ("--target-version lightning", "PACKAGE==VERSION"),
        ("--sharding zero", "fsdp1"),
        ("--jobs 0", "--jobs"),
        ("--config gone.toml", "gone.toml: No such file"),
        ("--update-baseline", "needs --baseline"),
        ("--output-file a.py", "would overwrite 'a.py'"),
        ("--output-file a.py/report.txt", "a.py"),
        ("-", "needs --stdin-filename"),
        ("- a.py --stdin-filename b.py", "together with other paths"),
        ("explain FSDP999", "no rule is called"),
    ],
)
def test_wrong_usage(project, arguments, complaint):
    project.write({"a.py": CLIP})
    finished = project.run(*arguments.split())
    assert (finished.status, finished.out, project.read("a.py")) == (2, "", CLIP)
    assert complaint in finished.err
    assert "Traceback" not in finished.err


def test_an_unknown_setting_is_named(project):
    project.write({"pyproject.toml": "[tool.fsdplint]\nexlude = []\n"})
    finished = project.run()
    assert finished.status == 2
    assert "pyproject.toml: unknown setting 'exlude'; did you mean 'exclude'?" in finished.err


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_goes_to_the_output_or_a_file(project, name):
    project.write({"données/a b.py": CLIP, "broken.py": "import torch\ndef (", "binary.py": b"torch \0\1"})
    printed = project.run("--output-format", name)
    saved = project.run("--output-format", name, "--output-file", "reports/out.txt")
    assert (printed.status, saved.status, saved.out) == (1, 1, "")
    assert printed.out == project.read("reports/out.txt")
    assert all(word in printed.out for word in ("FSDP408", "broken.py", "binary.py"))
    assert "3 errors" in saved.err


def test_checking_nothing_is_pointed_out(project):
    assert "no file was checked" in project.run().err
    project.write({"notes.md": ""})
    assert "notes.md is skipped" in project.run("notes.md").err


def test_options_outweigh_settings(project):
    project.write({"a.py": CLIP, "b.py": RAW_MODULE, ".fsdplint.yaml": "select: [FSDP408, FSDP1]\nignore: [FSDP101]"})
    assert project.found() == ["a.py FSDP408"]
    assert project.found("--select", "module-in-checkpoint") == ["b.py FSDP101"]
    assert project.found("--extend-select", "FSDP1") == ["a.py FSDP408", "b.py FSDP101"]
    assert project.found("--ignore", "FSDP4,FSDP2") == []


def test_suppressions_and_per_file_ignores(project):
    project.write(
        {
            "a.py": CLIP.rstrip() + "  # noqa: FSDP408\nx = 1  # noqa: FSDP201\n",
            "tests/b.py": CLIP,
            "pyproject.toml": '[tool.fsdplint.per-file-ignores]\n"tests/*" = ["local-grad-clip"]',
        }
    )
    assert project.found() == []
    assert project.found("--extend-select", "FSDP002") == ["a.py FSDP002"]


def test_exclude_starts_from_where_it_is_typed(project, monkeypatch):
    project.write({".gitignore": "out/", **dict.fromkeys(["out/a.py", "src/old/b.py", "src/c.py"], CLIP)})
    assert project.found("--exclude", "old") == project.found("--exclude", "src/old/") == ["src/c.py FSDP408"]
    assert project.found("--exclude", "old,c.py", "src/c.py", "out") == ["out/a.py FSDP408"]
    monkeypatch.chdir("src")
    assert project.found("--exclude", "old/b.py") == ["c.py FSDP408"]


def test_each_project_of_a_monorepo_has_its_own_settings(project):
    project.write({"a.py": RAW_MODULE, "strict/b.py": RAW_MODULE, "strict/.fsdplint.yaml": "fail-on: warning"})
    project.write({"lax/c.py": CLIP, "lax/.fsdplint.yaml": "ignore: [FSDP408]", "one.yaml": "ignore: [FSDP1]"})
    assert (
        project.found() == project.found("a.py", "strict/b.py", "lax", ".") == ["a.py FSDP101", "strict/b.py FSDP101"]
    )
    assert [project.run(path).status for path in (".", "a.py", "strict/b.py")] == [1, 0, 1]
    assert project.found("--config", "one.yaml") == ["lax/c.py FSDP408"]


def test_sharding(project):
    project.write({"a.py": SAVE_ON_MAIN})
    assert project.found("--sharding", "ddp") == []
    assert project.found("--sharding", "fsdp1") == ["a.py FSDP201"]


def test_target_version(project):
    project.write({"a.py": FABRIC_SCHEDULER, "requirements.txt": "lightning==2.6.6\n"})
    assert "1 finding fixed in the library versions in use" in project.run().out
    assert project.found("--target-version", "lightning==2.0.8") == ["a.py FSDP103"]


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("if mylib.is_leader():\n    mylib.sync()", "FSDP201"),
        ("if mylib.env.local_rank == 0:\n    mylib.sync()", "FSDP201"),
        ("if mylib.is_leader():\n    mylib.io.dump('a.pt', {'model': torch.nn.Linear(2, 2)})", "FSDP101"),
        ("model = mylib.shard(torch.nn.Linear(2, 2))\nif mylib.is_leader():\n    model.state_dict()", "FSDP201"),
    ],
    ids=["collective", "rank", "saver", "wrapper"],
)
def test_the_manuals_library_rows_take_effect(project, body, code):
    project.write({"a.py": f"import mylib\nimport torch\n\n{body}\n"})
    assert project.found() == []
    project.write({"pyproject.toml": re.findall(r"```toml\n(.*?)```", (DOCS / "settings.md").read_text(), re.S)[-1]})
    assert project.found() == [f"a.py {code}"]


def test_standard_input_stands_for_its_file(project):
    project.write({"a.py": "import torch\n", "b.py": CLIP})
    assert project.found("-", "--stdin-filename", "a.py", stdin=CLIP.encode()) == ["a.py FSDP408"]
    assert project.found("-", "--stdin-filename", "new/c.py", stdin=CLIP.encode()) == ["new/c.py FSDP408"]
    assert project.found("--stdin-filename", "b.py", stdin=b"") == []
    assert project.found() == ["b.py FSDP408"]


def test_a_baseline_keeps_known_findings_quiet(project):
    project.write({"a.py": CLIP})
    assert project.run("--baseline", "ci/known.json", "--update-baseline").status == 0
    project.write({"a.py": "import os\n\n" + CLIP, ".fsdplint.yaml": "baseline: ci/known.json"})
    finished = project.run("--fix")
    assert (finished.status, project.read("a.py")) == (0, "import os\n\n" + CLIP)
    assert "1 finding in the baseline" in finished.out
    project.write({"b.py": CLIP})
    assert project.found() == ["b.py FSDP408"]


def test_a_missing_baseline_never_lets_a_run_pass(project):
    project.write({"a.py": CLIP})
    assert [project.run("--baseline", "known.json").status for _ in range(2)] == [1, 0]
    project.write({".fsdplint.yaml": "baseline: gone.json"})
    finished = project.run()
    assert finished.status == 2
    assert "--update-baseline" in finished.err


def test_an_update_keeps_what_the_run_left_out(project):
    def update(*arguments):
        project.run("--baseline", "known.json", "--update-baseline", *arguments)
        return [entry["file"] for entry in json.loads(project.read("known.json"))["findings"]]

    project.write({"a.py": CLIP, "b.py": RAW_MODULE, "sub/a.py": CLIP, "sub/.fsdplint.yaml": ""})
    assert update() == update("--exclude", "b.py") == ["a.py", "b.py", "sub/a.py"]
    project.write({"a.py": "", "b.py": ""})
    assert update("sub") == ["a.py", "b.py", "sub/a.py"]
    assert update("--select", "FSDP4") == ["b.py", "sub/a.py"]
    assert update() == ["sub/a.py"]


def test_a_baseline_neither_holds_nor_hides_an_unchecked_file(project):
    def codes():
        return [entry["code"] for entry in json.loads(project.read("known.json"))["findings"]]

    project.write({"a.py": CLIP, ".fsdplint.yaml": "baseline: known.json"})
    project.run("--update-baseline")
    stored = json.loads(project.read("known.json"))
    stored["findings"].append({"file": "a.py", "code": "FSDP001", "scope": "", "source": ""})
    project.write({"a.py": CLIP + "def (", "known.json": json.dumps(stored)})
    assert project.found() == project.found("--update-baseline") == ["a.py FSDP001"]
    assert (project.run("--update-baseline").status, codes()) == (1, ["FSDP408"])
    project.write({"a.py": CLIP})
    assert project.found() == []


def test_the_manual_names_every_option(project):
    options = set(re.findall(r"--[a-z-]+", project.run("check", "--help").out)) - {"--help"}
    assert options <= set(re.findall(r"`(--[a-z-]+)", (DOCS / "cli.md").read_text()))
