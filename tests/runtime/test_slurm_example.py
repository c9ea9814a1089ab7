"""The job that requeues itself, as far as it can be run without Slurm."""

import os
import re
import shutil
import subprocess
import sys

import pytest
import torch

from tests import ranks
from tests.rehearsal.asking import kinds, rehearse
from tests.runtime.jobs import SOURCES, free_port

EXAMPLE = ranks.ROOT / "examples" / "slurm"
MANUAL = (ranks.ROOT / "docs" / "slurm.md").read_text()
TINY = ["--width=32", "--save-every=4", "--keep=1"]
WATCH = "from fsdplint.runtime import watch; watch(mode='raise')"


@pytest.fixture
def folder(tmp_path):
    pytest.importorskip("torchdata")
    if torch.__version__ < "2.7":
        pytest.skip("its FSDP2 does not run on a CPU without help")
    shutil.copy(EXAMPLE / "train.py", tmp_path)
    return tmp_path


def test_the_manual_shows_the_whole_job():
    for name in ("train.py", "job.sbatch"):
        assert (EXAMPLE / name).read_text() in MANUAL


def test_the_linter_finds_nothing(tmp_path):
    """In a copy, or the linter would take the guard's own source for part of the job."""
    command = [sys.executable, "-m", "fsdplint", "check", "."]
    done = subprocess.run(command, cwd=shutil.copytree(EXAMPLE, tmp_path / "job"), capture_output=True, text=True)
    assert done.returncode == 0 and "no findings" in done.stdout, done


def test_a_rehearsal_is_exact(folder):
    command = re.search("fsdplint rehearse -- (.*)", MANUAL)[1]
    report = rehearse(folder, command)
    assert (kinds(report), report["ranks"]) == ([], 2)
    assert set(report["compared"]) == {"weights", "optimizer", "schedule", "data", "rng", "interrupted-save"}
    whole = [each["step"] for each in report["resumes"] if not each["interrupted"]]
    assert whole == [3, 9], "one checkpoint in each epoch"
    assert not any("watch()" in note for note in report["notes"])


def terminated(folder):
    """The output of a job whose agent gets SIGTERM, which it passes to the ranks and their loaders' workers."""
    environment = {**os.environ, "PYTHONPATH": SOURCES, "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    environment["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
    with free_port() as port:
        command = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1", f"--master-port={port}"]
        command += ["--nproc-per-node=2", "-m", "fsdplint.runtime", "--mode=raise", "train.py", *TINY]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(command, cwd=folder, env=environment, **pipes) as agent:
            output = ""
            try:
                while "step 8: loss" not in output and (line := agent.stdout.readline()):
                    output += line
            finally:
                agent.terminate()
            return output + agent.stdout.read()


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the signal ends a loader's workers")
def test_a_watched_job_stops_on_sigterm_and_ends_as_if_unbroken(folder):
    first = terminated(folder)
    stopped = re.search(r"stopped after step (\d+)", first)
    assert stopped and "Findings: none." in first, first
    step, out = int(stopped[1]), folder / "runs" / "demo"
    assert os.listdir(out / "checkpoints") == [f"step-{step:08d}"] and (out / "stopped").exists()

    options = [*TINY, f"--steps={step + 9}"]
    resumed = ranks.run(folder, "train.py", args=options, prelude=WATCH)
    assert resumed.ok and "Findings: none." in resumed.output, resumed
    assert "restored: model, optimizer, scheduler, loader, epoch" in resumed.output, resumed
    assert f"step: {step + 1} (saved {step})" in resumed.output, resumed
    unbroken = ranks.run(folder, "train.py", args=[*options, "--out=unbroken"])
    assert unbroken.ok and not (folder / "unbroken" / "stopped").exists(), unbroken
    ours, theirs = ((each / "final" / "model.safetensors").read_bytes() for each in (out, folder / "unbroken"))
    assert ours == theirs
