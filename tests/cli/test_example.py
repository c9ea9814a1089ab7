"""The example that the README shows is true: it fails as fsdplint says, and runs once it is mended."""

import shutil
from pathlib import Path

import pytest

from tests import ranks

EXAMPLE = Path(__file__).parents[2] / "examples/trainer"


@pytest.fixture(autouse=True)
def example(project):
    shutil.copytree(EXAMPLE, project.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*", "*.pt"))


def gather_on_all_ranks(project):
    call = 'checkpoint.export(self.model, f"weights-{step}.pt")'
    write = "torch.save(weights, path)"
    project.write(
        {
            "train.py": project.read("train.py").replace("    " + call, call),
            "tinylm/checkpoint.py": project.read("tinylm/checkpoint.py").replace(
                write, f"if is_main():\n        {write}"
            ),
        }
    )


def test_the_findings(project):
    assert sorted(finding["code"] for finding in project.findings()) == ["FSDP102", "FSDP201", "FSDP408"]
    hang = project.run("--select", "FSDP201").out
    for line in ("if parallel.is_main():", "checkpoint.export(", "weights = model.state_dict()", "return FSDP("):
        assert line in hang


def test_it_fails_as_reported(project):
    job = ranks.run(project.root, "train.py", timeout=5)
    assert not job.ok
    assert "step 10" in job.output
    assert "in export" in job.output
    assert "Weights only load failed" in ranks.run(project.root, "train.py", args=["--resume"]).output


def test_it_trains_and_resumes_once_mended(project):
    gather_on_all_ranks(project)
    assert project.found("--fix", "--unsafe-fixes") == []
    assert (job := ranks.run(project.root, "train.py")).ok, job
    assert (job := ranks.run(project.root, "train.py", args=["--resume", "--steps", 30])).ok, job
    assert "step 30" in job.output
    assert "step 20" not in job.output
