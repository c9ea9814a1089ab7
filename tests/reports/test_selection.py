import pytest

from fsdplint.project.selectors import is_selected
from fsdplint.project.settings import Settings
from fsdplint.reports.selection import visible
from fsdplint.reports.suppressions import ignore_edit
from tests.reports.marked import ROOT, applied, documents, finding

AUDIT = Settings(ROOT, extend_select=("FSDP002",))


def shown(text, file="a.py", settings=AUDIT):
    found = [finding(text, "fault", file=file)] if "fault" in text else []
    return visible(found, settings, documents({file: text}), [f"{ROOT}/{file}"])


@pytest.mark.parametrize(
    "text",
    [
        "fault()  # noqa: FSDP408",
        "fault()  # NOQA:E501,fsdp408 because\r\n",
        "fault()  # type: ignore  # noqa: FSDP4",
        "fault()  # fsdplint: ignore[local-grad-clip] one rank only, see #12",
        "fault()  #fsdplint:ignore[ FSDP408 ]",
        "fault()  # fsdplint: ignore",
        "# fsdplint: ignore[FSDP408] a reason\n# that goes on\n\nfault()",
        "# fsdplint: ignore[FSDP408]\nsave(\n    fault,\n)",
        "save(  # noqa: FSDP408\n    fault,\n)",
        "save(\n    fault,  # noqa: FSDP408\n)",
        "save(\n    fault,\n)  # noqa: FSDP408",
        "save(\n    # fsdplint: ignore[FSDP408]\n    fault,\n)",
        "x = fault + \\\n    1  # noqa: FSDP408",
    ],
)
def test_hidden(text):
    assert shown(text) == []


@pytest.mark.parametrize(
    "text",
    [
        "fault()  # noqa",
        "fault()  # noqa: E501",
        "fault()  # noqa: FSDP201",
        "fault()  # fsdplint: ignore[unchecked-file]",
        "fault()  # fsdplint: ignore[FSDP408",
        "fault()  # fsdplint: ignored",
        "fault('# noqa: FSDP408')",
        "'''\n# fsdplint: ignore[FSDP408]\n''', fault",
        "ok()  # fsdplint: ignore[FSDP408]\nfault()",
        "# noqa: FSDP408\nfault()",
        "if x:  # noqa: FSDP408\n    fault()",
        "fault()\n# fsdplint: ignore[FSDP408]",
        "save(\n    ok,  # noqa: FSDP408\n    fault,\n)",
    ],
)
def test_not_hidden(text):
    assert [each.code for each in shown(text, settings=Settings(ROOT))] == ["FSDP408"]


def test_comments_in_configs_and_scripts():
    assert shown("name: it's\nfault: 1  # noqa: FSDP408\n", "a.yaml") == []
    assert shown("# fsdplint: ignore[FSDP408]\nlaunch $# \\\n  --fault\n", "a.sh") == []
    assert len(shown("fault: ' # noqa: FSDP408'\n", "a.yaml")) == 1


@pytest.mark.parametrize(
    ("text", "file"),
    [
        ("fault()\n", "a.py"),
        ("fault()", "a.py"),
        ("fault()  # fsdplint: ignore[FSDP002] why\n", "a.py"),
        ("if x:\r\n\tfault('''\r\n''')\r\n", "a.py"),
        ("x = fault + \\\n    1\n", "a.py"),
        ("launch \\\n  --fault \\\n  train.py\n", "a.sh"),
    ],
)
def test_the_editors_comment_hides_the_finding(text, file):
    edit = ignore_edit(documents({file: text}).get(f"{ROOT}/{file}"), finding(text, "fault", file=file))
    assert shown(applied(text, edit), file) == []


@pytest.mark.parametrize(
    ("text", "fixed"),
    [
        ("ok()  # noqa: FSDP408\r\n", "ok()\r\n"),
        ("ok()  # noqa: E501, FSDP408 why\n", "ok()  # noqa: E501 why\n"),
        ("ok()  # fsdplint: ignore[FSDP408] why  # type: ignore\n", "ok()  # type: ignore\n"),
        ("if x:\n    # fsdplint: ignore\n    ok()\n", "if x:\n    ok()\n"),
        ("fault()  # fsdplint: ignore[unchecked-file, FSDP408]\n", "fault()  # fsdplint: ignore[FSDP408]\n"),
    ],
)
def test_an_unused_comment_is_reported_on_request_and_removed(text, fixed):
    assert shown(text, settings=Settings(ROOT)) == []
    (unused,) = shown(text)
    assert (unused.code, unused.severity, unused.repair.safe) == ("FSDP002", "warning", True)
    assert applied(text, *unused.repair.edits) == fixed


def test_a_misspelt_name_is_pointed_out():
    (unused,) = shown("ok()  # fsdplint: ignore[local-clip]")
    assert "no rule is called local-clip" in unused.message
    assert not unused.repair.safe


def test_a_comment_for_a_rule_that_is_off_is_still_in_use():
    assert shown("fault()  # noqa: FSDP408", settings=Settings(ROOT, select=("FSDP002",))) == []


@pytest.mark.parametrize(
    ("choice", "codes"),
    [
        ({}, "001 101 201 202"),
        ({"select": ("ALL",)}, "001 002 101 201 202"),
        ({"select": ("FSDP2",)}, "001 201 202"),
        ({"select": ("FSDP2",), "ignore": ("FSDP202", "FSDP001")}, "201"),
        ({"extend_select": ("FSDP201",), "ignore": ("FSDP2",)}, "001 101 201"),
        ({"select": ("FSDP101",), "ignore": ("FSDP101",)}, "001"),
        ({"ignore": ("ALL",)}, ""),
    ],
)
def test_selectors(choice, codes):
    numbers = ("001", "002", "101", "201", "202")
    assert [number for number in numbers if is_selected(f"FSDP{number}", Settings(ROOT, **choice))] == codes.split()


@pytest.mark.parametrize(
    ("pattern", "hidden"),
    [("tests", True), ("tests/**", True), ("test_*.py", True), ("/test_a.py", False), ("!src", True), ("src", False)],
)
def test_per_file_ignores(pattern, hidden):
    settings = Settings(ROOT, per_file_ignores={pattern: ("FSDP4",), "*.py": ("FSDP1",)})
    assert (shown("fault()", "tests/unit/test_a.py", settings) == []) is hidden
