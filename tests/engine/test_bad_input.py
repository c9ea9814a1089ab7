"""Odd files give the findings of a clean one. Bad ones give FSDP001, and cost nothing else."""

import codecs
import os

import pytest

from tests.engine.projects import SINGLE, check, checker, places, write

ELIF = "def pick(n):\n    if n == 0: return 0\n" + "".join(f"    elif n == {n}: return {n}\n" for n in range(1, 600))
ODD = {
    "CRLF": SINGLE.replace("\n", "\r\n"),
    "CR": SINGLE.replace("\n", "\r"),
    "mixed line ends": SINGLE.replace(")\n", ")\r\n"),
    "BOM": codecs.BOM_UTF8 + SINGLE.encode(),
    "latin-1": SINGLE.replace("import torch\n", "# coding: latin-1 é\n")
    .replace("P\n\n", "P\nimport torch\n")
    .encode("l1"),
    "tabs": SINGLE.replace("    ", "\t"),
    "form feed": SINGLE.replace("def main", "\fdef main"),
    "non-ASCII names": SINGLE.replace("model", "模型").replace("main", "größe"),
    "no last newline": SINGLE.rstrip(),
    "600 branches, called": SINGLE.replace("\nmain()", f"\n{ELIF}pick(int(input()))\nmain()"),
    "600 branches beside the fault": SINGLE.replace("\n\n\nmain()", f"\n    n = int(input())\n{ELIF[13:]}main()"),
    "generics": SINGLE.replace("def main()", "def main[T]()") + "type Pair[T = int] = tuple[T, T]\n",
    "new f-strings": SINGLE.replace('"gloo")', '"gloo"); print(f"{os.environ["A"]}", t"{1}")'),
    "except without brackets": SINGLE + "try: pass\nexcept OSError, ValueError: pass\n",
    "a long sum": SINGLE.replace("\nmain()", "\nx = " + "dist.a + " * 1200 + "1\nmain()"),
}
BAD = {
    "syntax error": ("x = (\n", "never closed"),
    "in a function that nothing reads": ("def fine(): pass\ndef unused():\n    return 1 +\n", "invalid syntax"),
    "binary": (bytes(range(256)), "binary"),
    "not UTF-8": (b"x = '\xe9'\n", "not valid utf-8"),
    "too large": ("x = 1\n" * 400_000, "larger than 2 MiB"),
    "nested lists": ("x = " + "[" * 3000 + "]" * 3000, "nested too deeply"),
    "10,000 branches": (SINGLE + "if a: pass\n" + "elif a: pass\n" * 10_000, "nested too deeply"),
    "a huge sum": (SINGLE + "x = " + "a + " * 100_000 + "a", "nested too deeply"),
}
HARD = {
    "recursion": "def a(m): b(m); m.state_dict()\ndef b(m): a(m); b(m)\na(FSDP(torch.nn.Linear(1, 1)))\n",
    "exponential calls": "def f0(m, n): m.state_dict()\n"
    + "".join(f"def f{i}(m, n): f{i - 1}(m, 2 * n); f{i - 1}(m, 2 * n + 1)\n" for i in range(1, 60))
    + "f59(FSDP(torch.nn.Linear(1, 1)), 0)\n",
    "a long validation of settings": "def validate(c):\n    dist.barrier()\n"
    + "".join(f"    print(not c.a{i})\n" for i in range(40))
    + "".join(f"    if c.a{i} and c.b{i}: raise ValueError\n" for i in range(40)),
    "import cycle": "from other import *\nfrom other import gone\nclass A(B): pass\nA().save(gone())\n",
}


@pytest.mark.parametrize("content", ODD.values(), ids=ODD)
def test_an_odd_file_gives_the_findings_of_a_clean_one(tmp_path, content):
    write(tmp_path, {"clean.py": SINGLE, "données é/训练.py": content})
    clean, odd = check(tmp_path).diagnostics
    assert (
        (odd.code, odd.severity, odd.span.row)
        == (clean.code, clean.severity, clean.span.row)
        == ("FSDP201", "error", 10)
    )
    assert [each.message for each in odd.related] == [each.message for each in clean.related]
    assert odd.related[0].span.row == 9
    assert odd.repair.safe == clean.repair.safe


@pytest.mark.parametrize(("content", "reason"), BAD.values(), ids=BAD)
def test_a_bad_file_is_named_and_the_rest_is_checked(tmp_path, content, reason):
    write(tmp_path, {"bad.py": content, "train.py": SINGLE + "import bad\nbad.fine()\n"})
    bad, found = check(tmp_path).diagnostics
    assert (bad.code, bad.severity, bad.file) == ("FSDP001", "error", str(tmp_path / "bad.py"))
    assert reason in bad.message
    assert found.code == "FSDP201"


def test_a_syntax_error_is_reported_at_its_row_and_only_when_its_file_is_checked(tmp_path):
    write(tmp_path, {"bad.py": "x = 1\n\ny = = 2\n", "good.py": "import bad\n"})
    assert places(check(tmp_path), tmp_path) == [("FSDP001", "bad.py", 3)]
    assert checker(tmp_path).check([tmp_path / "good.py"]).diagnostics == ()


@pytest.mark.parametrize("content", ["print 'old'\nimport os\n", b"x = '\xe9'\n", "if a:\n\tb\n        c\n", b"\0"])
def test_invalid_python_that_nothing_ties_to_training_is_skipped(tmp_path, content):
    write(tmp_path, {"vendor/old.py": content, "fine.py": "import os\n"})
    old = str(tmp_path / "vendor/old.py")
    for _ in ("cold", "warm"):
        report = check(tmp_path, cache=True)
        assert (report.diagnostics, report.skipped, report.files) == ((), (old,), (str(tmp_path / "fine.py"),))
    assert [each.code for each in checker(tmp_path, cache=True).check([tmp_path, old]).diagnostics] == ["FSDP001"]
    write(tmp_path, {"fine.py": "from vendor import old\n"})
    assert [each.code for each in check(tmp_path, cache=True).diagnostics] == ["FSDP001"]


@pytest.mark.parametrize(
    "content",
    ["import torch\ndef (", "import pytorch_lightning\n(", "import torch".encode("utf-16"), BAD["nested lists"][0]],
    ids=["torch", "an alias", "UTF-16", "a limit"],
)
def test_a_file_that_names_a_library_or_is_past_a_limit_is_not_skipped(tmp_path, content):
    write(tmp_path, {"bad.py": content})
    report = check(tmp_path)
    assert ([each.code for each in report.diagnostics], report.skipped) == (["FSDP001"], ())


def test_an_edit_that_breaks_any_file_is_seen(tmp_path):
    write(tmp_path, {"plain.py": "x = 1\n"})
    report = checker(tmp_path).check([tmp_path], {str(tmp_path / "plain.py"): b"x = (\n"})
    assert [each.code for each in report.diagnostics] == ["FSDP001"]


def test_what_cannot_be_opened_is_named(tmp_path):
    (tmp_path / "dangling.py").symlink_to("nowhere")
    os.mkfifo(tmp_path / "pipe.py")  # it is passed over, as reading it would block
    write(tmp_path, {"broken.ipynb": '{"source": "import os\\ntorch'})
    report = checker(tmp_path, cache=True).check([tmp_path, tmp_path / "pipe.py"])
    assert places(report, tmp_path) == [("FSDP001", name, 1) for name in ("broken.ipynb", "dangling.py")]


def test_a_name_that_is_not_text_survives_the_cache(tmp_path):
    write(tmp_path, {os.fsdecode(b"caf\xe9.py"): SINGLE})
    first = check(tmp_path, cache=True)
    assert [each.code for each in first.diagnostics] == ["FSDP201"]
    assert check(tmp_path, cache=True) == first


@pytest.mark.parametrize("code", HARD.values(), ids=HARD)
def test_endless_programs_end(tmp_path, code):
    other = "from train import *\nfrom train import gone\nclass B(A): pass\n"
    write(tmp_path, {"train.py": SINGLE + code, "other.py": other})
    assert places(check(tmp_path), tmp_path) == [("FSDP201", "train.py", 10)]
