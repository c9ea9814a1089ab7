"""Torchrun's store outlives a restart, with all that the dead workers left in it."""

import os
import subprocess
import sys
import textwrap

import pytest
import torch.distributed as dist

from tests import ranks
from tests.runtime.jobs import SOURCES, free_port

LOOPBACK = "lo" if sys.platform == "linux" else "lo0"
# Gloo too would find the keys of dead workers. It keeps them under its first device, so each life names another.
START = """\
import os, sys, time, torch, torch.distributed as dist
from fsdplint.runtime import CheckpointError, load, save, watch
from fsdplint_runtime import private
from fsdplint_runtime.coordination import coordinator

rank, restarted = int(os.environ["RANK"]), os.path.exists("crashed")
dist.init_process_group("cpu:gloo" if restarted else "cuda:gloo,cpu:gloo")
store = private.default_store()

def until(condition):
    while not condition():
        time.sleep(0.02)

def crash():
    open("crashed", "w").close()
    os._exit(1)
"""


def test_two_agents_whose_restart_counts_differ(tmp_path):
    body = """
        watch(mode="raise")
        state = {"model": torch.nn.Linear(2, 2), "step": 0}
        dist.barrier()
        if not restarted:
            save({**state, "step": 7}, "last")
            dist.barrier()
            if rank == 1:
                crash()
            save(state, "last")  # as under NCCL, the survivor waits until its agent stops it
        assert store.check(["fsdplint/guard/round"]), "the store is new"
        load(state, "last", timeout=60)
        for _ in range(3):
            dist.barrier()
        save(state, "last", timeout=60)
        with open(f"resumed-{rank}", "w") as file:
            print(state["step"], os.environ["TORCHELASTIC_RESTART_COUNT"], file=file)
        dist.barrier()
    """
    (tmp_path / "main.py").write_text(START + textwrap.dedent(body))
    environment = {"PYTHONPATH": SOURCES, "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": LOOPBACK}
    with free_port() as port, open(tmp_path / "log", "w") as log:
        command = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--max-restarts=1", "--rdzv-id=job"]
        command += ["--rdzv-backend=c10d", f"--rdzv-endpoint=127.0.0.1:{port}", "--local-addr=127.0.0.1", "main.py"]
        options = {"cwd": tmp_path, "env": {**os.environ, **environment}, "stdout": log, "stderr": log}
        agents = [subprocess.Popen(command, **options) for _ in range(2)]
        try:
            for agent in agents:
                agent.wait(300)
        finally:
            for agent in agents:
                agent.terminate()  # an agent then stops its workers
                agent.wait()
    resumed = sorted(path.read_text() for path in tmp_path.glob("resumed-*"))
    output = (tmp_path / "log").read_text()
    assert resumed == ["7 0\n", "7 1\n"] and "fsdplint FSDP" not in output, output


@pytest.fixture
def two_lives(tmp_path):
    """Runs a program twice on one store, which this process serves as an agent would."""

    def run(body):
        store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
        (tmp_path / "main.py").write_text(START + textwrap.dedent(body))
        env = {"MASTER_PORT": store.port, "TORCHELASTIC_USE_AGENT_STORE": True, "TORCHELASTIC_RESTART_COUNT": 0}
        first, second = (ranks.run(tmp_path, env=env, limit=120) for _ in range(2))
        assert (tmp_path / "crashed").exists() and second.ok, (first, second)
        return first, second

    return run


@pytest.mark.parametrize("waited", [0, 1])
@pytest.mark.parametrize("first", [0, 1])
def test_a_worker_that_died_in_the_rendezvous_does_not_stand_in_for_its_successor(two_lives, waited, first):
    two_lives(f"""
        import threading
        if not restarted:
            if rank == {waited}:
                threading.Thread(target=save, args=({{"old": 1}}, "old")).start()
            until(lambda: store.check(["fsdplint/guard/{1 - waited}/0/count"]))
            crash()
        if rank == {first}:
            coordinator._GRACE = 3  # a dead rank 0 that has reported gets the time of one that is deciding
            try:
                save({{"step": 1}}, "last", timeout=0.5)
                sys.exit("it saved alone")
            except CheckpointError as error:
                assert "rank {1 - first} did not call `save`" in str(error), error
        dist.barrier()
        save({{"step": 2}}, "last")
        load(state := {{"step": 0}}, "last")
        assert state["step"] == 2
    """)


@pytest.mark.parametrize("first", [0, 1])
def test_ranks_find_each_other_past_a_dead_workers_report(two_lives, first):
    two_lives(f"""
        import threading
        if not restarted:
            if rank == 1:
                threading.Thread(target=save, args=({{"old": 1}}, "old")).start()
            until(lambda: store.check(["fsdplint/guard/0/0/count"]))
            crash()
        until(lambda: rank == {first} or store.add("fsdplint/guard/0/0/count", 0) > 1)
        save({{"step": 2}}, "last")
    """)


@pytest.mark.parametrize("first", [0, 1])
def test_watch_sees_nothing_of_the_workers_before(two_lives, first):
    _, second = two_lives(f"""
        drawn = store.add("fsdplint/watch/0/tickets", 0)
        dist.barrier()
        until(lambda: rank == {first} or store.add("fsdplint/watch/0/tickets", 0) > drawn)
        watch()
        dist.barrier()
        torch.save({{"net": torch.nn.Linear(1, 1)}}, f"{{rank}}.pt")
        if rank == int(restarted):  # with the write of the life before, this would be a race
            torch.save(torch.ones(1), "one.pt")
        dist.barrier()
        if not restarted:
            crash()
        watch(mode="raise")
        if rank == 0:
            try:
                dist.barrier()
            except CheckpointError as error:
                print(error)
    """)
    codes = [line.partition(": fsdplint ")[2][:7] for line in second.output.splitlines() if ": fsdplint " in line]
    assert sorted(codes) == ["FSDP101", "FSDP201"], second
