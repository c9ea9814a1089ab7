"""Each rule is true: its bad program fails as stated and is reported; the good and the fixed one are clean and run."""

import json
import re

import pytest

from fsdplint.cli import run as fsdplint
from fsdplint_rules import catalogue
from tests import ranks
from tests.proofs import pinned
from tests.proofs.catalogue import proofs

PROOFS = proofs()
TIMED_OUT = re.compile("Timed out waiting|Application timeout")
SLOW_DISK = """
import os, time, torch, torch.distributed.checkpoint as dcp

def slowly(work):
    return lambda *args, **kwargs: time.sleep(float(os.environ["PAUSE"])) or work(*args, **kwargs)

torch.save, os.makedirs = slowly(torch.save), slowly(os.makedirs)
dcp.FileSystemWriter.finish = slowly(dcp.FileSystemWriter.finish)
"""
each_proof = pytest.mark.parametrize("proof", PROOFS, ids=str)
_succeeded = set()  # a fix often gives the good program, which need not run twice


def place(files, folder):
    (folder / ".git").mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def launch(proof, folder, timeout=120, pause=0.3):
    options = {"ranks": proof.ranks, "nodes": proof.nodes, "family": proof.family, "config": proof.config}
    if proof.pinned:
        options["python"] = pinned.interpreter(proof.pinned) or pytest.skip("needs `python -m tests.proofs.pinned`")
    return ranks.run(folder, prelude=SLOW_DISK * proof.slow_disk, env={"PAUSE": pause}, timeout=timeout, **options)


def failed_as_stated(proof, job):
    if proof.hangs:
        return not job.ok and bool(TIMED_OUT.search(job.output)) and proof.hangs in job.output
    return not job.ok and bool(re.search(proof.fails, job.output))


def assert_succeeds(proof, files, folder):
    key = tuple(sorted(files.items()))
    if key not in _succeeded:
        job = launch(proof, place(files, folder))
        assert job.ok, f"{files['main.py']}\n{job}"
        _succeeded.add(key)


@pytest.fixture
def lint(capsys, monkeypatch):
    monkeypatch.setenv("FSDPLINT_DEBUG", "1")

    def findings(folder, *options):
        monkeypatch.chdir(folder)
        status = fsdplint(["check", "--no-cache", "--jobs", "1", "--output-format", "json", *options])
        out, err = capsys.readouterr()
        assert status in (0, 1), err
        return json.loads(out)

    return findings


def places(finding):
    rows = range(finding["location"]["row"], finding["end_location"]["row"] + 1)
    related = {(note["filename"], note["location"]["row"]) for note in finding["related"]}
    return {(finding["filename"], row) for row in rows} | related


@each_proof
def test_the_bad_program_fails(proof, tmp_path):
    # Short waits keep this quick. On a busy machine they can end the wrong call, so longer ones follow.
    for patience in (1, 5, 25):
        folder = place(proof.bad(), tmp_path / str(patience))
        job = launch(proof, folder, timeout=1.5 * patience if proof.hangs else 120, pause=0.3 * patience)
        if failed_as_stated(proof, job):
            return
    pytest.fail(f"{proof.why}\n{job}")


@each_proof
def test_the_good_program_runs(proof, tmp_path):
    assert_succeeds(proof, proof.good(), tmp_path)


@each_proof
def test_only_the_bad_program_is_reported(proof, tmp_path, lint):
    own = ("--extend-select", catalogue.find(proof.rule).code)  # it may be off by default
    found = lint(place(proof.bad(), tmp_path / "bad"), *own)
    summary = [(each["code"], each["filename"], each["location"]["row"], each["message"]) for each in found]
    assert {each["code"] for each in found} == {catalogue.find(proof.rule).code}, summary
    assert all(places(each) & proof.marked() for each in found), summary
    assert [each["message"] for each in lint(place(proof.good(), tmp_path / "good"), *own)] == []
    offered = {each["fix"]["applicability"] for each in found if each["fix"]}
    assert min(offered, key="safe".__eq__, default=None) == proof.fix


@pytest.mark.parametrize("proof", [proof for proof in PROOFS if proof.fix], ids=str)
def test_the_fixed_program_is_clean_and_runs(proof, tmp_path, lint):
    folder = place(proof.bad(), tmp_path / "fixed")
    remaining = lint(folder, "--fix", *(["--unsafe-fixes"] if proof.fix == "unsafe" else []))
    files = {name: (folder / name).read_text() for name in proof.bad()}
    assert [each["message"] for each in remaining] == [], files["main.py"]
    assert_succeeds(proof, files, tmp_path / "run")


def test_every_rule_has_a_proof_and_every_fix_is_proved():
    rules = [rule for rule in catalogue.rules() if rule.code >= "FSDP100" and "static" in rule.runs]
    assert {proof.rule for proof in PROOFS} == {rule.name for rule in rules}
    assert {proof.rule for proof in PROOFS if proof.fix} == {rule.name for rule in rules if rule.fix != "none"}
