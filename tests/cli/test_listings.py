import json

import torch

from fsdplint import __version__
from fsdplint.project.selectors import is_selected
from fsdplint.project.settings import Settings
from fsdplint_rules import catalogue
from tests.cli.sources import CLIP, RAW_MODULE


def test_rules_say_where_they_run_and_what_they_fix(project):
    rows = {line.split()[0]: line.split()[1:4] for line in project.run("rules").out.splitlines()[1:]}
    assert list(rows) == list(catalogue.names())
    assert rows["FSDP001"] == ["unchecked-file", "static", "-"]
    assert rows["FSDP408"] == ["local-grad-clip", "both", "safe/unsafe"]
    listed = json.loads(project.run("rules", "--output-format", "json").out)
    assert [rule["code"] for rule in listed if rule["opt_in"]] == ["FSDP002", "FSDP314"]
    assert all(is_selected(rule["code"], Settings(".")) != rule["opt_in"] for rule in listed)


def test_explain(project):
    pages = {project.run("explain", word).out for word in ("FSDP408", "fsdp408", "408", "local-grad-clip")}
    assert pages == {catalogue.find("FSDP408").markdown()}


def test_sites(project):
    project.write({"a.py": CLIP, "b.py": RAW_MODULE})
    sites = json.loads(project.run("sites", "--output-format", "json").out)
    places = {(site["filename"], site["location"]["row"], site["kind"]) for site in sites}
    assert places >= {("a.py", 4, "wrap"), ("b.py", 4, "save")}
    finished = project.run("sites", "b.py")
    assert (finished.status, finished.out.startswith("b.py:4:1: save: ")) == (0, True)


def test_a_skipped_file_is_counted_and_named(project):
    project.write({"a.py": "x = 1\n", "old.py": "x = 1\nprint x\n"})
    finished = project.run("check")
    assert finished.status == 0
    assert "Checked 1 file, and skipped 1 with invalid Python" in finished.out
    assert "old.py:2:1: skipped: Missing parentheses" in project.run("sites").out
    listed = project.run("sites", "--output-format", "json")
    assert (json.loads(listed.out), listed.err[:19]) == ([], "old.py:2:1: skipped")
    assert project.found("old.py") == ["old.py FSDP001"]


def test_sites_and_the_closing_line_say_what_was_not_understood(project):
    saver = "import torch\ndef save(payload, path):\n    torch.save(payload, path)\n"
    project.write({"saver.py": saver})
    [site] = json.loads(project.run("sites", "--output-format", "json").out)
    assert not site["understood"]
    assert "annotate the parameter" in site["reason"]
    assert "0 of 1 saves and loads; `fsdplint sites` shows the rest." in project.run("check").out
    project.write({"train.py": "import torch, saver\nsaver.save(torch.nn.Linear(2, 2).state_dict(), 'a.pt')\n"})
    assert project.run("check").out.endswith("no findings. Understood 0 of 0 wraps and 1 of 1 saves and loads.\n")
    assert project.run("check", "train.py").out.endswith("1 of 1 saves and loads.\n")
    assert project.run("sites", "train.py").out.startswith("saver.py:3:5: save: ")


def test_the_check_says_where_it_assumes_the_wrapper(project):
    code = "import accelerate, torch\nrunner = accelerate.Accelerator()\nrunner.prepare(torch.nn.Linear(2, 2))\n"
    project.write({"train.py": code + "runner.save_state('last')\n"})
    assert "\nDDP is assumed for 2 of those" in project.run("check").out
    assert "assumed" not in project.run("check", "--sharding", "ddp").out


def test_inspect_sets_the_status(project):
    torch.save({"weight": torch.ones(2)}, "sound.pt")
    torch.save({"model": torch.nn.Linear(2, 2)}, "pickled.pt")
    project.write({"notes.txt": "no checkpoint"})
    assert [project.run("inspect", name).status for name in ("sound.pt", "pickled.pt", "notes.txt")] == [0, 1, 2]


def test_help_and_version(project):
    assert project.run("--version").out == f"fsdplint {__version__}\n"
    text = project.run("-h").out
    assert all(f"\n  {name} " in text for name in ("check", "rules", "explain", "sites", "server", "inspect"))
