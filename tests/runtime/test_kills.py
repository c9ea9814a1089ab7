"""SIGKILL at every moment of a save leaves the old checkpoint or the new one, whole."""

import itertools
import os
import signal
import sys
import traceback
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

from fsdplint.runtime import load, save
from fsdplint_runtime.storage import checksums, places
from tests.runtime import jobs

CHANGES = ("open", "os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.chmod")


def state(number):
    model = nn.Linear(4, 4)
    for parameter in model.parameters():
        nn.init.constant_(parameter, number)
    return {"model": model, "step": number}


def killed_save(rank, victim, moment, number, format):
    """The whole job dies when one of its ranks comes to its `moment`-th touch of the disk."""
    dist.init_process_group("gloo", f"file://{os.getcwd()}/store-{number}", rank=rank, world_size=2)
    live = state(number)
    fully_shard(live["model"], mesh=init_device_mesh("cpu", (2,)))
    pids = [None, None]
    dist.all_gather_object(pids, os.getpid())
    moments, write = itertools.count(), checksums.Writer.write

    def touch():
        if rank == victim and next(moments) == moment:
            os.kill(pids[1 - rank], signal.SIGKILL)
            os.kill(pids[rank], signal.SIGKILL)

    def audit(event, arguments):
        if event in CHANGES and (event == "os.remove" or "runs" in Path(str(arguments[0])).parts):
            touch()

    def writing(self, data):
        if self.tell() < 1000 <= self.tell() + len(data):
            self.file.flush()
            touch()
        return write(self, data)

    checksums.Writer.write = writing
    sys.addaudithook(audit)
    save(live, "runs/last", format=format)


def forked(*arguments):
    if pid := os.fork():
        return pid
    try:
        killed_save(*arguments)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def kill_at_every_moment(format, can_exchange):
    if not can_exchange:
        places.exchange = lambda *_: False
    numbers, outcomes = itertools.count(1), []
    for victim in (0, 1):
        for moment in itertools.count():
            save(state(0), "runs/last", format=format)
            assert os.listdir("runs") == ["last"]
            number = next(numbers)
            pids = [forked(rank, victim, moment, number, format) for rank in (0, 1)]
            codes = {os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in pids}
            assert codes <= {0, -signal.SIGKILL}
            there, loaded = os.path.exists("runs/last"), state(-1)
            load(loaded, "runs/last", rng=False)
            assert loaded["step"] in (0, number)
            assert all(torch.all(parameter == loaded["step"]) for parameter in loaded["model"].parameters())
            if codes == {0}:
                assert loaded["step"] == number
                break
            outcomes.append("new" if loaded["step"] else "old" if there else "recovered")
    assert set(outcomes) == ({"old", "new"} if can_exchange else {"old", "new", "recovered"}), outcomes


@pytest.mark.parametrize(("format", "can_exchange"), [("sharded", True), ("sharded", False), ("full", True)])
def test_a_killed_save_leaves_one_whole_checkpoint(tmp_path, format, can_exchange):
    """Always on CPU ranks, since it forks a job for each moment."""
    if format == "sharded" and can_exchange:
        (tmp_path / "a").mkdir()
        (tmp_path / "b").mkdir()
        if not places.exchange(tmp_path / "a", tmp_path / "b"):
            pytest.skip("this file system cannot exchange two names")
    jobs.succeed(
        kill_at_every_moment, tmp_path, ranks=1, group=False, cpu=True, format=format, can_exchange=can_exchange
    )
