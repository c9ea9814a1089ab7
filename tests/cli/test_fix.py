import json
import subprocess

import pytest

from fsdplint.engine import Checker
from fsdplint.project.settings import Settings
from tests.cli.sources import CLIP, CLIP_FIXED, DROPPED_IN_A_HELPER, RAW_MODULE

FORMS = {
    "plain": str.encode,
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "latin-1": lambda text: f"# coding: latin-1\n# café\n{text}".rstrip().encode("latin-1"),
}


def notebook(source):
    imports, _, rest = source.partition("\n\n")
    cells = [{"cell_type": "markdown", "source": ["# Café"]}] + [
        {"cell_type": "code", "outputs": [], "source": text.splitlines(True)}
        for text in (f"%pip install torch\n{imports}", f"!nvidia-smi\n{rest}")
    ]
    return json.dumps({"cells": cells, "nbformat": 4}, indent=1) + "\n"


def test_the_report_covers_what_remains(project):
    project.write({"a.py": CLIP, "b.py": RAW_MODULE})
    finished = project.run("--fix")
    assert (finished.status, project.read("a.py"), project.read("b.py")) == (0, CLIP_FIXED, RAW_MODULE)
    assert "Fixed 1 finding." in finished.out
    assert "FSDP101" in finished.out
    assert "FSDP408" not in finished.out
    assert project.found("--unsafe-fixes") == ["b.py FSDP101"]
    assert project.found("--fix", "--unsafe-fixes") == []
    assert "model.state_dict()" in project.read("b.py")
    assert "Fixed" not in project.run("--fix", "--unsafe-fixes").out


def test_every_report_offers_just_what_would_be_applied(project):
    project.write({"a.py": CLIP, "b.py": RAW_MODULE, "c.py": DROPPED_IN_A_HELPER})
    built = Checker(Settings(str(project.root)), cache=False).check([project.root]).diagnostics
    assert [bool(each.repair) for each in built] == [True, True, True]
    for _ in ("cold", "cached"):
        assert [each["fix"] and each["fix"]["applicability"] for each in project.findings()] == ["safe", "unsafe", None]
        results = json.loads(project.run("--output-format", "sarif").out)["runs"][0]["results"]
        assert ["fixes" in each for each in results] == [True, True, False]
        text = project.run().out
        assert "1 can be fixed with --fix, and 1 can be fixed with --fix --unsafe-fixes." in text
        assert "Assign the results back" not in text
    assert "1 can be fixed with --fix --unsafe-fixes." in project.run("--fix").out
    assert project.found("--fix", "--unsafe-fixes") == ["c.py FSDP409"]
    assert project.read("c.py") == DROPPED_IN_A_HELPER


def test_an_offer_is_tried_again_when_any_file_changes(project):
    helper, _, script = DROPPED_IN_A_HELPER.partition("\n\n\naccelerator = ")
    helper = helper.replace("set_up(model)", "set_up(accelerator, model)") + "\n    return model\n"
    imports = helper.partition("\n\n")[0] + "\nfrom helper import set_up\naccelerator = "
    for call, offered in (("set_up", False), ("model = set_up", True)):
        main = imports + script.replace("set_up(model)", f"{call}(accelerator, model)")
        project.write({"helper.py": helper, "main.py": main})
        assert [bool(each["fix"]) for each in project.findings()] == [offered]


def test_no_edit_is_offered_in_a_file_that_would_not_be_written(project):
    save = 'import torch\n\ndef save(model):\n    torch.save({"model": model}, "last.pt")\n'
    main = "import torch\nfrom saving import save\n\nsave(torch.nn.Linear(2, 2))\n"
    project.write({"saving.py": save, "main.py": main})
    assert [bool(each["fix"]) for each in project.findings()] == [True]
    finished = project.run("-", "--stdin-filename", "main.py", "--output-format", "json", stdin=main.encode())
    assert [each["fix"] for each in json.loads(finished.out)] == [None]


def test_only_what_is_shown_is_fixed(project):
    suppressed = CLIP.rstrip() + "  # noqa: FSDP408\n"
    project.write({"a.py": suppressed, "b.py": RAW_MODULE, "c.py": CLIP})
    project.run("--fix", "--unsafe-fixes", "--ignore", "FSDP101", "a.py", "b.py")
    assert [project.read(name) for name in ("a.py", "b.py", "c.py")] == [suppressed, RAW_MODULE, CLIP]


def test_an_unused_comment_is_removed(project):
    project.write({"a.py": "x = 1  # noqa: FSDP408\ny = 2  # noqa: FSDP201\n"})
    assert "Fixed 2 findings." in project.run("--fix", "--select", "FSDP002").out
    assert project.read("a.py") == "x = 1\ny = 2\n"


@pytest.mark.parametrize("form", FORMS)
def test_git_applies_the_diff(project, form):
    project.write({"a b.py": FORMS[form](CLIP)})
    finished = project.run("--diff", "--fix")
    assert (finished.status, (project.root / "a b.py").read_bytes()) == (1, FORMS[form](CLIP))
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(["git", "apply"], input=finished.stdout, check=True, capture_output=True)
    assert (project.root / "a b.py").read_bytes() == FORMS[form](CLIP_FIXED)
    again = project.run("--diff")
    assert (again.status, again.out) == (0, "")


@pytest.mark.parametrize("form", FORMS)
def test_standard_input_is_fixed_to_standard_output(project, form):
    project.write({"a.py": CLIP})
    finished = project.run("-", "--stdin-filename", "a.py", "--fix", stdin=FORMS[form](CLIP))
    assert (finished.status, finished.stdout, project.read("a.py")) == (0, FORMS[form](CLIP_FIXED), CLIP)


@pytest.mark.parametrize("arguments", [(), ("--exclude", "a.py")])
def test_an_editor_gets_back_the_text_that_cannot_be_fixed(project, arguments):
    assert project.run("-", "--stdin-filename", "a.py", "--fix", *arguments, stdin=b"def (").stdout == b"def ("


def test_a_notebook(project):
    project.write({"a.ipynb": notebook(CLIP)})
    (finding,) = project.findings()
    assert (finding["code"], finding["cell"], finding["location"]["row"]) == ("FSDP408", 3, 4)
    assert project.run("--fix").status == 0
    assert project.read("a.ipynb") == notebook(CLIP_FIXED)


def test_a_broken_notebook_is_reported(project):
    project.write({"a.ipynb": "{", "b.ipynb": notebook("import os\n\ndef (")})
    first, second = project.findings("a.ipynb", "b.ipynb")
    assert (first["code"], second["code"], second["cell"], second["location"]["row"]) == ("FSDP001", "FSDP001", 3, 2)
    assert "b.ipynb:cell 3:2:" in project.run().out
