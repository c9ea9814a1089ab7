"""Installs the working tree in each way that users do, and has it find and fix a fault outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

from fsdplint.project.discovery import kind
from tests.cli.sources import CLIP, CLIP_FIXED

ROOT = Path(__file__).parents[2]
PACKAGES = ("fsdplint", "rules/fsdplint_rules", "runtime/fsdplint_runtime")
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


def run(*command, cwd, status=0, **variables):
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(("PYTHON", "GIT_", "GITHUB_"))}
    environment = {**inherited, **{key: str(value) for key, value in variables.items()}}
    finished = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert finished.returncode == status, finished.stdout + finished.stderr
    return finished.stdout + finished.stderr


def commit(folder):
    run("git", "init", "-q", cwd=folder)
    run("git", "add", ".", cwd=folder)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    run("git", *identity, "commit", "-qm", "Start", cwd=folder)
    return folder


def action_step(name, cwd, status=0, **variables):
    (script,) = [step["run"] for step in ACTION["runs"]["steps"] if step.get("name") == name]
    return run("bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script, cwd=cwd, status=status, **variables)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    for package in PACKAGES:
        shutil.copytree(ROOT / package, folder / package, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore", ".pre-commit-hooks.yaml"):
        shutil.copy(ROOT / name, folder)
    return commit(folder)


@pytest.fixture(scope="module")
def runner(repository, tmp_path_factory):
    """The action's install step makes an environment with only the declared dependencies. The other tests reuse it."""
    folder = tmp_path_factory.mktemp("runner")
    action_step("Install fsdplint", folder, PYTHON=sys.executable, RUNNER_TEMP=folder, GITHUB_ACTION_PATH=repository)
    return folder


@pytest.fixture
def trainer(tmp_path):
    (tmp_path / "my code").mkdir()
    (tmp_path / "my code/train.py").write_text(CLIP)
    return commit(tmp_path)


def installs_and_fixes(requirement, runner, trainer):
    scripts = runner / "fsdplint/bin"
    run(scripts / "pip", "install", "-q", "--force-reinstall", "--no-deps", requirement, cwd=runner)
    assert "FSDP408" in run(scripts / "fsdplint", cwd=trainer, status=1)
    run(scripts / "fsdplint", "--fix", cwd=trainer)
    assert (trainer / "my code/train.py").read_text() == CLIP_FIXED


def test_the_action(runner, trainer):
    def check(args, status):
        inputs = {"INPUT_PATHS": "my code\n", "INPUT_ARGS": args, "INPUT_SARIF_FILE": "out.sarif"}
        return action_step("Check", trainer, status, RUNNER_TEMP=runner, GITHUB_WORKSPACE=trainer, **inputs)

    assert "::error title=fsdplint FSDP408 (local-grad-clip),file=my code/train.py,line=6" in check("", 1)
    assert json.loads((trainer / "out.sarif").read_text())["runs"][0]["results"][0]["ruleId"] == "FSDP408"
    assert "::error" not in check("--ignore FSDP408\n--no-cache", 0)


def test_a_wheel_built_from_the_sdist(repository, runner, trainer, tmp_path_factory):
    dist = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", dist, repository, cwd=dist)
    (wheel,) = dist.glob("*.whl")
    folders = [repository / package for package in PACKAGES]
    sources = {str(file.relative_to(top.parent)) for top in folders for file in top.rglob("*") if file.is_file()}
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == sources
    installs_and_fixes(wheel, runner, trainer)


def test_a_git_url(repository, runner, trainer):
    installs_and_fixes(f"git+{repository.as_uri()}", runner, trainer)


def test_the_server_asks_for_its_extra(runner):
    assert "`lsp` extra" in run(runner / "fsdplint/bin/fsdplint", "server", cwd=runner, status=2)


def test_pre_commit(repository, trainer, tmp_path_factory):
    command = (sys.executable, "-m", "pre_commit", "try-repo", repository, "--all-files")
    output = run(*command, cwd=trainer, status=1, PRE_COMMIT_HOME=tmp_path_factory.mktemp("pre-commit"))
    checked, fixed = output.split("- hook id: fsdplint-fix")
    assert "my code/train.py:6:1: FSDP408" in checked
    assert "Fixed 1 finding." in fixed
    assert (trainer / "my code/train.py").read_text() == CLIP_FIXED


def test_the_hooks_run_for_the_files_that_are_read():
    names = """a.py a.ipynb c/a.yaml a.yml a.json a.sh a.sbatch a.slurm Makefile justfile pyproject.toml setup.cfg
        uv.lock sub/poetry.lock requirements.txt requirements/dev.in dev-requirements.txt
        a.md a.txt a.pyi a.toml Cargo.lock"""
    for hook in yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text()):
        assert hook["verbose"]
        assert [name for name in names.split() if re.search(hook["files"], name)] == list(filter(kind, names.split()))
