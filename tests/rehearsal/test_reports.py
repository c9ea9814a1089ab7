"""The formats for CI, and text of the job's that must stay text."""

import json
from xml.etree import ElementTree

import pytest

from fsdplint.rehearsal.outcome import Fault, NoVerdictError, Outcome, Row, Table
from fsdplint.rehearsal.reports import render
from fsdplint.reports.paint import Paint

HOSTILE = "a\x1b[2J\n::error::b <c> & 100%"


@pytest.fixture
def outcome():
    faults = [
        Fault("data", "FSDP310", (0, 1), 4, HOSTILE, "/project/a,b.py:7", "last.pt", output=(HOSTILE,)),
        Fault("crash", None, (), 5, "it fails"),
    ]
    table = Table(0, (Row(4, "other", "same", (0.1, None), (float("nan"), 2.0)),))
    return Outcome("/project", frozenset({"crash"}), 2, {"weights": [HOSTILE]}, faults, [], [HOSTILE], table)


def test_text_holds_no_control_character(outcome):
    text = render("full", outcome, Paint())
    assert "\x1b" not in text
    assert "\n::error" not in text
    assert "  --> a,b.py:7\n" in text


def test_json(outcome):
    report = json.loads(render("json", outcome, Paint()), parse_constant=pytest.fail)
    assert (report["verdict"], report["compared"]) == ("faulty", ["weights"])
    first = {"kind": "data", "code": "FSDP310", "ranks": [0, 1], "step": 4, "message": HOSTILE, "file": "a,b.py"}
    assert first.items() <= report["faults"][0].items()
    assert [fault["allowed"] for fault in report["faults"]] == [False, True]


def test_github(outcome, monkeypatch):
    monkeypatch.delenv("GITHUB_WORKSPACE", raising=False)
    lines = render("github", outcome, Paint()).splitlines()
    assert [line.split()[0] for line in lines] == ["::error", "::warning", "::notice"]
    assert ",file=a%2Cb.py,line=7::FSDP310 " in lines[0]


def test_junit(outcome):
    outcome.obstacle = NoVerdictError(HOSTILE, "try again")
    root = ElementTree.fromstring(render("junit", outcome, Paint()))
    results = {case.get("name"): [child.tag for child in case] for case in root.iter("testcase")}
    assert results == {"weights": [], "data": ["failure"], "crash": ["skipped"], "verdict": ["error"]}
    assert (root.get("tests"), root.get("failures"), root.get("errors")) == ("4", "1", "1")


def test_allowed_faults_alone_pass(outcome):
    outcome.allowed |= {"data"}
    assert outcome.verdict == "exact"
    assert render("full", outcome, Paint()).endswith("Exact, but for what --allow accepts: data, crash.\n")
