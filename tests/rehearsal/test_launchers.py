"""Launchers that the planted faults' trainers do not use, and the example."""

import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.rehearsal.asking import PROGRAMS, ask, kinds, opt_in, rehearse, write

EXAMPLE = Path(__file__).parents[2] / "examples" / "rehearse"
TINY = "torchrun --nproc-per-node 8 train.py --width 32 --steps 12 --save-every 3"


@opt_in
def test_spawned_ranks_with_fsdp1_and_the_guard(tmp_path):
    report = rehearse(tmp_path, "python spawned.py")
    assert (kinds(report), report["ranks"]) == ([], 2)
    assert {"weights", "optimizer", "data", "rng", "interrupted-save"} <= set(report["compared"])


@opt_in
@pytest.mark.parametrize(
    "command", ["python fabric_fsdp.py", "fabric run --accelerator gpu --devices 8 fabric_fsdp.py --launched"]
)
def test_fabric(tmp_path, command):
    report = rehearse(tmp_path, command, "--resume-args", "--resume {checkpoint}")
    assert (kinds(report), report["ranks"]) == ([], 2)


@opt_in
@pytest.mark.parametrize("version", [1, 2, None])
def test_a_frameworks_trainer_under_fsdp(tmp_path, version):
    launch = f"accelerate launch --use_fsdp --fsdp_version {version} --fsdp_auto_wrap_policy TRANSFORMER_BASED_WRAP"
    launch += f" --num_processes 8 --fsdp_reshard_after_forward {'true' if version == 2 else 'FULL_SHARD'}"
    command = f"{launch} sharded_trainers.py transformers" if version else "python sharded_trainers.py lightning"
    report = rehearse(tmp_path, command, "--resume-args", "--resume {checkpoint}")
    assert (kinds(report), report["ranks"]) == ([], 2)
    assert {"weights", "optimizer", "data"} <= set(report["compared"])


@opt_in
def test_a_shell_script_that_sets_its_own_paths(tmp_path):
    write(tmp_path, "code/ddp.py", (PROGRAMS / "ddp.py").read_text())
    write(
        tmp_path, "run.sh", 'set -e\ncd code\nPYTHONPATH=. torchrun --nproc-per-node $GPUS ddp.py "$@" 2>&1 | tee log\n'
    )
    report = rehearse(tmp_path, "GPUS=8 bash run.sh --once --plant scaler")
    assert (kinds(report), report["faults"][0]["checkpoint"]) == (["scaler"], "code/last.pt")


def test_the_example_as_its_readme_runs_it(tmp_path):
    assert f"fsdplint rehearse -- {TINY}\n" in (EXAMPLE / "README.md").read_text()
    shutil.copy(EXAMPLE / "train.py", tmp_path)
    done = ask(tmp_path, "--allow", "RNG", "--", *TINY.split())
    assert done.returncode == 1
    assert (
        "data: FSDP310 resume-position-wrong (ranks 0, 1; last.pt)\n  Step 4 gets the batches of step 1" in done.stdout
    )
    assert "rng: FSDP314 inexact-resume (ranks 0, 1; last.pt; allowed)" in done.stdout
    assert "\n     4   of step 1   same " in done.stdout
    assert "Faulty: data, interrupted-save." in done.stdout
    assert "Unbroken run: 12 steps" in done.stderr
    assert os.listdir(tmp_path) == ["train.py"]


@opt_in
def test_the_careful_example_is_exact(tmp_path):
    shutil.copy(EXAMPLE / "train.py", tmp_path)
    done = ask(tmp_path, "--output-format", "junit", "--", *TINY.split(), "--careful")
    cases = ElementTree.fromstring(done.stdout).iter("testcase")
    assert (done.returncode, [case.get("name") for case in cases if not len(case)]) == (
        0,
        ["weights", "optimizer", "schedule", "data", "rng", "interrupted-save"],
    )
