"""A signal on any rank stops all of them at one step, which is saved."""

import contextlib
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

from fsdplint.runtime import Checkpointer, CheckpointError, CheckpointWarning
from fsdplint_runtime.checkpointing.gate import Gate
from fsdplint_runtime.coordination.store import Channel
from tests.runtime.crowd import CountingStore
from tests.runtime.jobs import on_ranks, rank
from tests.runtime.test_checkpointer import hold_writes, names, run, small
from tests.runtime.training import assert_same, batch, build, local, train


def everyones(value):
    values = [None] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values


@on_ranks(nccl=True)
def test_one_rank_gets_it():
    expected = local(train(build("fsdp2"), 8))
    for victim, number in ((0, signal.SIGTERM), (1, signal.SIGUSR1)):
        state, root = build("fsdp2"), f"runs-{victim}"
        with Checkpointer(state, root, every=100) as checkpoints:
            for step in range(checkpoints.resume() + 1, 9):
                train(state, 1)
                if (rank(), step) == (victim, 3):
                    signal.raise_signal(number)
                if checkpoints.after_step(step):
                    assert os.listdir(root) == names(step)
                    break
        assert everyones(step) in ([3, 3], [4, 4])
        assert signal.getsignal(number) is signal.SIG_DFL
        assert_same(local(run(build("fsdp2", start=50), 8, root)), expected)


class Signalling:
    def state_dict(self):
        if rank() == 1:
            signal.raise_signal(signal.SIGTERM)
        return {}

    def load_state_dict(self, state):
        pass


@on_ranks()
def test_it_comes_during_a_save():
    for background in (True, False):
        with Checkpointer({"x": Signalling()}, f"copying-{background}", every=2, background=background) as checkpoints:
            assert [checkpoints.after_step(step) for step in (1, 2)] == [False, True]
            assert checkpoints.steps() == [2]
    go = hold_writes()
    with Checkpointer(small(), "writing", every=2, keep=1) as checkpoints:
        assert not checkpoints.after_step(2)
        if rank() == 1:
            signal.raise_signal(signal.SIGTERM)
        threading.Timer(0.3, go.set).start()
        time.sleep(0.1 * (rank() == 0))
        step = next(step for step in range(3, 5) if checkpoints.after_step(step))
        assert checkpoints.steps() == [step]


def test_an_earlier_failure_does_not_stand_in_the_way_of_the_last_save(tmp_path):
    with Checkpointer(small(), tmp_path) as checkpoints:
        (tmp_path / "step-00000001").write_text("in the way")
        checkpoints.save(1)
        signal.raise_signal(signal.SIGUSR1)
        with pytest.warns(CheckpointWarning, match="Step 1 was not saved"):
            assert checkpoints.after_step(2)
        assert checkpoints.steps() == [2]


def test_a_stopped_job_that_goes_on_or_makes_its_final_save_does_not_lose_its_checkpoint(tmp_path):
    with Checkpointer(small(), tmp_path, keep=1) as checkpoints:
        signal.raise_signal(signal.SIGUSR1)
        assert checkpoints.after_step(3)
        for call, step in ((checkpoints.save, 1000), (checkpoints.after_step, 4)):  # the next epoch's first step
            with pytest.raises(CheckpointError, match="stopped at step 3"):
                call(step)
        checkpoints.save(3)
    assert os.listdir(tmp_path) == names(3)


def test_two_checkpointers_both_hear_it_and_the_jobs_handler_comes_back(tmp_path):
    heard = []
    before = signal.signal(signal.SIGUSR1, lambda *_: heard.append(True))
    try:
        near, far = Checkpointer(small(), tmp_path / "near"), Checkpointer(small(), tmp_path / "far")
        signal.raise_signal(signal.SIGUSR1)
        assert near.after_step(1)
        near.close()
        signal.raise_signal(signal.SIGUSR1)
        assert far.after_step(1) and not heard
        far.close()
        signal.raise_signal(signal.SIGUSR1)
        assert heard
    finally:
        signal.signal(signal.SIGUSR1, before)


def test_a_handler_that_is_installed_later_runs_too_and_stays(tmp_path):
    heard, before = [], signal.getsignal(signal.SIGUSR1)

    def later(*arguments):
        heard.append(True)
        found(*arguments)

    try:
        with Checkpointer(small(), tmp_path, signals=signal.SIGUSR1) as checkpoints:
            found = signal.signal(signal.SIGUSR1, later)
            assert not checkpoints.after_step(1)
            signal.raise_signal(signal.SIGUSR1)
            assert checkpoints.after_step(2) and heard == [True]
        assert signal.getsignal(signal.SIGUSR1) is later
    finally:
        signal.signal(signal.SIGUSR1, before)


@pytest.mark.parametrize("wrapper", ["fsdp2", "fsdp1", "fsdp1-orig", "ddp"])
@on_ranks(nccl=True)
def test_no_save_falls_between_two_micro_batches(wrapper):
    def synchronizing(model, on):
        if wrapper == "fsdp2":
            model.set_requires_gradient_sync(on)
        return contextlib.nullcontext() if on or wrapper == "fsdp2" else model.no_sync()

    def job(state, root, signal_at=None):
        with Checkpointer(state, root, every=6) as checkpoints:
            for step in range(checkpoints.resume() + 1, 13):
                if step % 4 == 1:
                    state["optimizer"].zero_grad()
                with synchronizing(state["model"], step % 4 == 0):
                    state["model"](batch()).square().mean().backward()
                if step % 4 == 0:
                    state["optimizer"].step()
                if (rank(), step) == (1, signal_at):
                    signal.raise_signal(signal.SIGTERM)
                if checkpoints.after_step(step):
                    break
        return local(list(state["model"].parameters())), checkpoints.steps()

    expected, saved = job(build(wrapper), "unbroken")
    assert saved == [8, 12] and job(build(wrapper), "runs", signal_at=1)[1] == [4]
    assert_same(job(build(wrapper, start=50), "runs")[0], expected)


def test_another_thread_cannot_listen(tmp_path):
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(CheckpointError, match=r"signals=\(\)"):
            pool.submit(Checkpointer, {}, tmp_path).result()
        pool.submit(lambda: Checkpointer({}, tmp_path, signals=()).close()).result()


@pytest.mark.skipif(not hasattr(signal, "sigwaitinfo"), reason="needs to know who has sent a signal")
@on_ranks(1, cpu=True)
def test_a_loaders_workers_outlive_a_signal_to_the_whole_group_and_other_children_still_end():
    os.setsid()  # as torchrun does
    sender = f"import os; os.killpg({os.getpid()}, {signal.SIGTERM:d}); os.killpg({os.getpid()}, {signal.SIGUSR1:d})"
    with Checkpointer(small(), "runs") as checkpoints:
        batches = iter(DataLoader(torch.arange(99), num_workers=2, multiprocessing_context="fork"))
        assert [next(batches).item() for _ in range(2)] == [0, 1]
        subprocess.run([sys.executable, "-c", sender], start_new_session=True, check=True)
        assert [next(batches).item() for _ in range(20)][-1] == 21
        assert checkpoints.after_step(1)
        other = multiprocessing.get_context("fork").Process(target=time.sleep, args=(60,))
        other.start()
        time.sleep(0.2)
        children = multiprocessing.active_children()
        for child in children:
            child.terminate()
            child.join(30)
        assert sorted(child.exitcode for child in children) == [-signal.SIGTERM, 0, 0]


@pytest.mark.parametrize("size", [3, 256])
def test_ranks_that_run_far_apart_meet_at_the_same_calls(size):
    store, barrier, calls = CountingStore(), threading.Barrier(size), 60

    def be_rank(own):
        gate, chance, met, wanted = Gate(Channel(own, size, store), 60), random.Random(own), [], False
        for call in range(calls):
            time.sleep(chance.choice((0, 0, 0.003)))
            wanted |= (own, call) in ((0, 5), (size - 1, 5), (1, 20))
            if gate.meets(wanted):
                barrier.wait(60)
                met.append(call)
                wanted = False
            if call % 10 == 9:  # a collective, which the ranks' hosts pass together
                barrier.wait(60)
        return met

    with ThreadPoolExecutor(size) as pool:
        outcomes = list(pool.map(be_rank, range(size)))
    assert all(each == outcomes[0] for each in outcomes)
    assert 5 <= outcomes[0][0] <= 15 and 20 <= outcomes[0][-1] <= 35
    assert store.traffic.requests + store.traffic.polls <= size * (calls + 3)
