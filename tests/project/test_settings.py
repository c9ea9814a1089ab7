import re
from dataclasses import replace
from pathlib import Path

import pytest

from fsdplint.project.settings import SettingsError, load_settings

TOML = """\
[tool.fsdplint]
select = ["FSDP4", "unchecked-file"]
exclude = ["./old"]
fail-on = "warning"
baseline = "ci/known.json"
sharding = "fsdp2"
target-versions = { PyTorch_Lightning = "2.10" }
per-file-ignores = { "tests/**" = ["ALL"] }
models.mylib.sync = { effect = "collective" }
"""
YAML = """\
select: FSDP4, unchecked-file
exclude: ./old
fail_on: Warning
baseline: ci/known.json
sharding: FSDP2
target-versions:
  pytorch-lightning: 2.10
per-file-ignores:
  tests/**: [all]
models:
  mylib.sync: {effect: collective}
"""


def test_both_files_say_the_same(tree):
    root = tree({"pyproject.toml": TOML})
    settings = load_settings(root)
    assert settings.select == ("FSDP4", "FSDP001")
    assert settings.target_versions == {"pytorch-lightning": "2.10"}
    assert settings.baseline == str(root / "ci/known.json")
    tree({".fsdplint.yaml": YAML})
    assert load_settings(root) == replace(settings, file=str(root / ".fsdplint.yaml"))


@pytest.mark.parametrize(("name", "text"), [("pyproject.toml", TOML), (".fsdplint.yaml", YAML)])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows(tree, name, text, encoding):
    expected = load_settings(tree({name: text}))
    assert load_settings(tree({name: f"# café\n{text}".replace("\n", "\r\n").encode(encoding)})) == expected
    with pytest.raises(SettingsError, match=r"save .* as UTF-8"):
        load_settings(tree({name: f"# café\n{text}".encode("latin-1")}))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("selct: [FSDP1]", "unknown setting 'selct'; did you mean 'select'?"),
        ("colour: true", "unknown setting 'colour'. Known: select"),
        ("select: [FSDP9]", "select: no rule is called 'FSDP9'"),
        ("ignore: [local-grad-clips]", "did you mean 'local-grad-clip'?"),
        ("select: [201]", "select: expected text, found 201"),
        ("sharding: zero3", "sharding: expected one of ddp, fsdp1, fsdp2, deepspeed"),
        ("respect-gitignore: 0", "expected true or false"),
        ("target-versions: [torch>=2]", "PACKAGE==VERSION"),
        ("target-versions: {torch: latest}", "'latest' is not one version of torch"),
        ("target-versions: {lightening: '2.0'}", "did you mean 'lightning'?"),
        ("exclude: ['old\\runs']", "forward slashes"),
        ("per-file-ignores: [a.py]", "per-file-ignores: expected a table"),
        ("models: {mylib.sync: {effect: colective}}", "mylib.sync"),
        ("ignore: []\nignore: []", "line 2: 'ignore' is set twice"),
        ("fail-on: error\nfail_on: error", "fail-on is set twice"),
        ("select: [", "not valid YAML: line 1"),
        ("- select", "expected a table"),
        ("[" * 5000, "nested too deeply"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30)), "aliases expand"),
    ],
    ids=lambda value: value[:24],
)
def test_a_mistake_is_named(tree, text, complaint):
    with pytest.raises(SettingsError, match=rf"\.fsdplint\.yaml: .*{re.escape(complaint)}"):
        load_settings(tree({".fsdplint.yaml": text}))


@pytest.mark.parametrize("text", ["[tool]\nfsdplint = { selct = [] }", "[tool]\nfsdplint.selct = []"])
def test_every_spelling_of_the_table_is_read(tree, text):
    with pytest.raises(SettingsError, match="selct"):
        load_settings(tree({"pyproject.toml": text}))


def test_a_version_that_toml_reads_as_a_number_is_refused(tree):
    with pytest.raises(SettingsError, match="in quotes"):
        load_settings(tree({"pyproject.toml": "[tool.fsdplint]\ntarget-versions = { torch = 2.10 }"}))


def test_a_broken_pyproject_matters_only_if_it_holds_our_table(tree):
    assert load_settings(tree({"pyproject.toml": "[project\n"})).file is None
    with pytest.raises(SettingsError, match=r"not valid TOML.*line 2"):
        load_settings(tree({"pyproject.toml": "[tool.fsdplint]\n[project\n"}))


def test_config_replaces_the_projects_file(tree):
    root = tree({"pyproject.toml": TOML, "ci/lint.toml": 'sharding = "ddp"'})
    settings = load_settings(root, "ci/lint.toml")
    assert (settings.root, settings.sharding, settings.select) == (str(root), "ddp", None)


def test_the_manuals_examples_are_valid(tree):
    manual = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    examples = re.findall(r"```(toml|yaml)\n(.*?)```", manual, re.S)
    assert len(examples) >= 3
    for language, text in examples:
        root = tree({f"example.{language}": text})
        assert load_settings(root, f"example.{language}") != replace(
            load_settings(root), file=str(root / f"example.{language}"), nested_projects=False
        )
