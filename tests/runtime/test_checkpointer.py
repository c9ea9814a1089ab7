"""`Checkpointer` on a disk: what it saves and keeps, what it resumes from, and what it refuses."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time
import warnings
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed as dist
from torch import nn

from fsdplint.runtime import Checkpointer, CheckpointError, CheckpointWarning, load, save
from fsdplint_runtime import private
from fsdplint_runtime.checkpointing.staging import Buffer
from tests.runtime.jobs import SOURCES, device, gpus, on_ranks, rank, succeed
from tests.runtime.training import assert_same, build, local, train


def small(number=0):
    model = nn.Linear(30, 30)
    nn.init.constant_(model.weight, number)
    return {"model": model, "number": number}


def saved(root, *steps, **options):
    state = small()
    with Checkpointer(state, root, **options) as checkpoints:
        for step in steps:
            state.update(small(step))
            checkpoints.save(step)
    return root


def names(*steps):
    return [f"step-{step:08d}" for step in steps]


def flip_a_bit(checkpoint):
    shard = next(checkpoint.glob("*.distcp"))
    data = bytearray(shard.read_bytes())
    data[len(data) // 2] ^= 1
    shard.write_bytes(data)


def hold_writes():
    """Until the event is set, this rank's background saves stop before they open a shard."""
    go = threading.Event()

    def audit(event, arguments):
        in_background = threading.current_thread() is not threading.main_thread()
        if event == "open" and str(arguments[0]).endswith(".distcp") and in_background:
            go.wait(60)

    sys.addaudithook(audit)
    return go


def run(state, last, root="runs", **options):
    with Checkpointer(state, root, **options) as checkpoints:
        for step in range(checkpoints.resume() + 1, last + 1):
            train(state, 1)
            if checkpoints.after_step(step):
                break
    return state


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_job_that_is_started_again_ends_as_an_unbroken_one(tmp_path, ranks):
    succeed(started_again, tmp_path, ranks=ranks)


def started_again():
    for wrapper, background in (("fsdp2", True), ("fsdp1", True), ("fsdp1-orig", False), ("ddp", True)):
        expected = local(train(build(wrapper), 9))
        options = {"root": wrapper, "every": 2, "keep": 2, "background": background}
        run(build(wrapper), 7, **options)
        assert sorted(os.listdir(wrapper)) == names(4, 6)
        assert_same(local(run(build(wrapper, start=50), 9, **options)), expected)
        assert sorted(os.listdir(wrapper)) == names(6, 8)


@on_ranks(nccl=True)
def test_training_goes_on_and_does_not_change_what_is_written():
    go = hold_writes()
    for wrapper in ("fsdp2", "fsdp1", "ddp"):
        go.set()
        state = train(build(wrapper), 1)
        with Checkpointer(state, wrapper, keep=1) as checkpoints:
            checkpoints.save(1)
            checkpoints.wait()
            expected = local(train(state, 1))
            go.clear()
            checkpoints.save(2)
            train(state, 3)
            save(state, f"{wrapper}-meanwhile")  # another call, beside the one in flight
            assert checkpoints.steps() == [1] and not Path(wrapper, *names(2)).exists()
            dist.barrier()
            go.set()
            before = private.groups.collectives_issued_by_group()
            checkpoints.wait()
            assert private.groups.collectives_issued_by_group() == before
            assert checkpoints.steps() == [2]
        fresh = build(wrapper, start=50)
        load(fresh, Path(wrapper, *names(2)))
        assert_same(local(fresh), expected)


@on_ranks(1)
def test_the_buffer_is_used_again_holds_a_tie_once_and_is_pinned_for_a_gpu():
    weight, buffer = torch.rand(999, 7, device=device()), Buffer()
    tensors = {
        "a": weight,
        "tied": weight.detach(),
        "b": weight.t().bfloat16(),
        "none": weight[:0],
        "one": weight[1, 1],
    }
    with torch.inference_mode():
        first = buffer.copies(tensors)
    weight += 1
    second = buffer.copies(tensors)
    assert_same(second, local(tensors))
    assert second["a"].data_ptr() == first["a"].data_ptr() == second["tied"].data_ptr()
    assert second["a"].is_pinned() == bool(gpus())
    buffer.release()


@on_ranks(nccl=True)
def test_a_step_that_does_not_save_waits_for_no_rank_and_no_device():
    with Checkpointer(build("fsdp2"), "runs", every=timedelta(hours=1)) as checkpoints:
        before = private.groups.collectives_issued_by_group()
        while rank() == 1 and not os.path.exists("ahead"):
            time.sleep(0.02)
        if gpus():
            torch.cuda.set_sync_debug_mode("error")
        assert not any(checkpoints.after_step(step) for step in range(1, 50))
        Path("ahead").touch()
        assert private.groups.collectives_issued_by_group() == before


@on_ranks()
def test_a_time_is_rank_0s_and_all_ranks_save_at_one_step():
    state = build("fsdp2")
    with Checkpointer(state, "runs", every=timedelta(seconds=0.2), background=False) as checkpoints:
        for step in range(1, 7):
            train(state, 1)
            time.sleep(0.25 * (rank() == 0 and step in (2, 4)))
            checkpoints.after_step(step)
        found = checkpoints.steps()
    assert {2, 3} & set(found) and {4, 5} & set(found)
    for step in found:
        load(state, Path("runs", *names(step)))
        assert state["step"] == step


def test_steps_that_jump_or_repeat(tmp_path):
    with Checkpointer(small(), tmp_path, every=np.int64(10)) as checkpoints:
        checkpoints.resume()
        for step in (0, 4, 8, 12, 12, 16, 20, 20, 45):
            checkpoints.after_step(step)
        with pytest.raises(CheckpointError, match="step 1 after step 45"):
            checkpoints.after_step(1)
    assert sorted(os.listdir(tmp_path)) == names(12, 20, 45)


@on_ranks()
def test_a_failed_write_on_one_rank_reaches_all_at_one_call_and_nothing_is_pruned():
    state = train(build("fsdp2"), 1)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    checkpoints = Checkpointer(state, "runs", keep=1)
    checkpoints.save(1)
    checkpoints.wait()
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]) if rank() else limits)
    for call in (lambda: checkpoints.after_step(3), lambda: checkpoints.save(3), checkpoints.wait, checkpoints.close):
        checkpoints.save(2)
        for thread in threading.enumerate():
            if thread.name == "fsdplint-save":
                thread.join()
        with pytest.raises(CheckpointError, match=r"Step 2 was not saved.*rank 1.*File too large"):
            call()
        assert checkpoints.steps() == [1]
        dist.barrier()
        assert os.listdir("runs") == names(1)
        dist.barrier()


@on_ranks()
def test_a_diverged_model_does_not_replace_the_last_sound_checkpoint():
    state = train(build("fsdp2"), 1)
    with Checkpointer(state, "runs", every=1, keep=1) as checkpoints:
        checkpoints.after_step(1)
        state["model"].head.bias.detach().to_local().fill_(float("nan") if rank() else 0)
        with pytest.raises(CheckpointError, match="FSDP113"):
            checkpoints.after_step(2)
        assert checkpoints.steps() == [1]


@on_ranks()
def test_ranks_that_differ_are_named():
    with pytest.raises(CheckpointError, match=r"`every`.*2 on rank 1"):
        Checkpointer({}, "runs", every=1 + rank())
    with pytest.raises(CheckpointError, match="runs-1 on rank 1"):
        Checkpointer({}, f"runs-{rank()}")
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    with Checkpointer({}, "runs") as checkpoints, pytest.raises(CheckpointError, match=r"`step`.*6 on rank 1"):
        checkpoints.save(5 + rank())


@on_ranks(group=False, cpu=True)
def test_one_that_was_made_before_the_process_group_does_not_take_each_rank_for_rank_0():
    checkpoints = Checkpointer({}, "runs")
    dist.init_process_group("gloo")
    with pytest.raises(CheckpointError, match="process group"):
        checkpoints.save(1)
    dist.barrier()


DAMAGE = {
    "a flipped bit": flip_a_bit,
    "no shard": lambda path: next(path.glob("*.distcp")).unlink(),
    "no manifest": lambda path: (path / "fsdplint.json").unlink(),
    "no metadata": lambda path: (path / ".metadata").unlink(),
    "purged": lambda path: [file.unlink() for file in path.iterdir()],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_is_named_passed_over_and_kept(tmp_path, damage):
    saved(tmp_path, 1, 2, 4)
    DAMAGE[damage](tmp_path / "step-00000004")
    left, state = sorted(os.listdir(tmp_path / "step-00000004")), small()
    with Checkpointer(state, tmp_path, keep=1) as checkpoints:
        with pytest.warns(CheckpointWarning, match="step-00000004 was passed over"):
            assert checkpoints.resume() == state["number"] == 2
        assert checkpoints.steps() == [1, 2]
        for step in (3, 5):
            checkpoints.save(step)
    assert sorted(os.listdir(tmp_path)) == names(4, 5) and sorted(os.listdir(tmp_path / "step-00000004")) == left


@pytest.mark.parametrize("damage", DAMAGE)
def test_with_only_damaged_ones_the_job_does_not_start_anew(tmp_path, damage):
    DAMAGE[damage](saved(tmp_path, 1) / "step-00000001")
    with Checkpointer(small(), tmp_path, keep=1) as checkpoints, pytest.raises(CheckpointError, match="is damaged"):
        checkpoints.resume()
    assert os.listdir(tmp_path) == names(1)


def test_a_state_that_does_not_fit_is_no_reason_to_go_back(tmp_path):
    save({"model": nn.Linear(2, 2)}, tmp_path / "step-00000001")
    state = {"model": nn.Linear(2, 2)}
    with Checkpointer(state, saved(tmp_path, 2)) as checkpoints, pytest.raises(CheckpointError, match="its shape is"):
        checkpoints.resume()


def test_the_first_start_is_a_preflight(tmp_path):
    with Checkpointer({"hook": lambda: 0}, tmp_path) as checkpoints, pytest.raises(CheckpointError, match="FSDP108"):
        checkpoints.resume()


def test_a_model_on_the_meta_device_gets_its_first_weights_or_resumes(tmp_path):
    save(small(7), tmp_path / "pretrained")
    for expected in (0, 1):
        state = {"model": nn.Linear(30, 30, device="meta")}
        with Checkpointer(state, tmp_path / "run", every=1) as checkpoints:
            assert checkpoints.resume() == expected
            if not expected:
                load(state, tmp_path / "pretrained")
                state["hook"] = lambda: 0
                with pytest.raises(CheckpointError, match=r"`preflight`.*FSDP108"):
                    checkpoints.after_step(1)
                del state["hook"]
                checkpoints.after_step(1)
            assert torch.all(state["model"].weight == 7)


def test_a_job_that_forgot_to_resume_is_stopped_at_its_first_step(tmp_path):
    with Checkpointer(small(), saved(tmp_path, 500, 600), every=100, keep=1) as checkpoints:
        with pytest.raises(CheckpointError, match=r"at step 1, but .* step-00000600, step-00000500"):
            checkpoints.after_step(1)
        with pytest.raises(CheckpointError, match="already has step-00000600"):
            checkpoints.save(550)
        with pytest.raises(CheckpointError, match="already has step-00000600"):
            checkpoints.save(600)
        shutil.move(tmp_path / "step-00000600", tmp_path / "diverged")
        checkpoints.save(550)
    assert sorted(os.listdir(tmp_path)) == ["diverged", *names(550)]


def test_a_start_from_step_0_names_the_checkpoints_of_another_tool(tmp_path):
    save(small(), tmp_path / "step-500")
    with Checkpointer(small(), tmp_path) as checkpoints, pytest.warns(CheckpointWarning, match="has step-500, but"):
        assert checkpoints.resume() == 0


def test_only_its_own_files_are_ever_deleted(tmp_path):
    root, elsewhere = saved(tmp_path / "run", 2, 3), saved(tmp_path / "other", 1) / "step-00000001"
    (root / "step-00000001").symlink_to(elsewhere)
    (root / "step-00000002" / "eval.json").write_text("{}")
    (root / "step-00000009").mkdir()
    (root / "step-00000009" / "tokenizer.json").write_text("{}")  # as a job does while the save is in flight
    save(small(), root / "best")
    with Checkpointer(small(), root, keep=1) as checkpoints:
        assert checkpoints.resume() == 3
        checkpoints.save(9)
    assert sorted(os.listdir(root)) == ["best", *names(1, 2, 9)] and len(os.listdir(elsewhere)) == 3
    assert os.listdir(root / "step-00000002") == ["eval.json"] and len(os.listdir(root / "step-00000009")) == 4
    with warnings.catch_warnings(), Checkpointer(small(), root) as checkpoints:
        warnings.simplefilter("error")
        assert checkpoints.resume() == 9 and checkpoints.steps() == [1, 9]


def test_a_reader_leaves_a_save_that_is_under_way_alone(tmp_path):
    (staging := saved(tmp_path, 1) / ".step-00000002.fsdplint-tmp-0123456789ab").mkdir()
    with Checkpointer(small(), tmp_path) as checkpoints:
        assert checkpoints.resume() == 1
    assert staging.exists()
    assert sorted(os.listdir(saved(tmp_path, 3))) == names(1, 3)


ENDING = """
import sys, time, threading, resource, signal, torch
from fsdplint.runtime import Checkpointer

def slow(event, arguments):
    if event == "open" and str(arguments[0]).endswith(".distcp"):
        threading.main_thread().join(2)

sys.addaudithook(slow)
if sys.argv[1] == "fails":
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
Checkpointer({"model": torch.nn.Linear(99, 99)}, "runs").save(1)
assert sys.argv[1] != "crashes"
"""


@pytest.mark.parametrize(("how", "code", "left"), [("ends", 0, [1]), ("crashes", 1, [1]), ("fails", 1, [])])
def test_a_job_that_never_closes_it_does_not_exit_with_a_save_in_flight(tmp_path, how, code, left):
    command, env = [sys.executable, "-c", ENDING, how], {**os.environ, "PYTHONPATH": SOURCES}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120)
    assert (done.returncode, os.listdir(tmp_path / "runs")) == (code, names(*left)), done.stderr
    assert ("Step 1 was not saved" in done.stderr) == (how == "fails")


@on_ranks(nccl=True)
def test_a_save_outlives_the_process_group():
    go, state = hold_writes(), train(build("fsdp2"), 1)
    with Checkpointer(state, "runs") as checkpoints:
        checkpoints.save(1)
        dist.destroy_process_group()
        go.set()
    assert checkpoints.steps() == [1]


@pytest.mark.parametrize(
    "options", [{"every": 0}, {"every": 1.5}, {"every": timedelta()}, {"keep": 0}, {"keep": True}, {"signals": [9]}]
)
def test_bad_settings(tmp_path, options):
    with pytest.raises(ValueError, match=r"must be|cannot be caught"):
        Checkpointer({}, tmp_path, **options)


def test_bad_arguments(tmp_path):
    with pytest.raises(CheckpointError, match="must be a dict"):
        Checkpointer(nn.Linear(1, 1), tmp_path)
    with pytest.raises(CheckpointError, match="is a checkpoint"):
        Checkpointer(small(), saved(tmp_path, 1) / "step-00000001")
    with Checkpointer(small(), tmp_path) as checkpoints, pytest.raises(ValueError, match="step must be"):
        checkpoints.save(-1)
    with pytest.raises(CheckpointError, match="is closed"):
        checkpoints.after_step(2)
