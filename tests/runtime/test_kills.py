"""SIGKILL before each file operation of a save leaves the old checkpoint or the new one at its path, whole."""

import itertools
import os
import shutil
import signal
import sys
import traceback
import warnings
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

from fsdplint.runtime import load, save
from fsdplint_runtime.storage import checksums, disk
from tests.runtime import jobs

OPERATIONS = ("open", "os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.chmod", "os.chown", "os.link")
REMOVALS = ("os.remove", "os.rmdir")  # `rmtree` names a file by its directory's descriptor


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
        if event in OPERATIONS and (event in REMOVALS or "runs" in Path(str(arguments[0])).parts):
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


def resumed_step(format):
    """As the manual's recipe does it. Stock torch must find the same."""
    if not os.path.exists("runs/last"):
        return None
    loaded, stock = state(-1), {"model": state(-1)["model"].state_dict(), "step": -1}
    load(loaded, "runs/last", rng=False)
    if format == "sharded":
        dcp.load(stock, checkpoint_id="runs/last")
    else:
        stock = torch.load("runs/last")
    assert stock["step"] == loaded["step"]
    assert all(torch.all(each == loaded["step"]) for each in (*loaded["model"].parameters(), *stock["model"].values()))
    return loaded["step"]


def kill_at_every_moment(format, first):
    warnings.simplefilter("ignore")
    disk.exchange = lambda *_: False
    numbers, outcomes, old = itertools.count(1), set(), None if first else 0
    for victim in (0, 1):
        for moment in itertools.count():
            save(state(0), "runs/last", format=format)
            assert os.listdir("runs") == ["last"] and (format == "full" or len(os.listdir("runs/last")) == 3)
            if first:
                shutil.rmtree("runs")
            number = next(numbers)
            pids = [forked(rank, victim, moment, number, format) for rank in (0, 1)]
            codes = {os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in pids}
            assert codes <= {0, -signal.SIGKILL}
            step = resumed_step(format)
            assert step == number or (step == old and codes != {0})
            if codes == {0}:
                break
            outcomes.add(step == number)
    assert outcomes == {False, True}
    print("kills:", number - 2)


@pytest.mark.parametrize(("format", "first"), [("sharded", False), ("sharded", True), ("full", False)])
def test_a_killed_save_leaves_one_whole_checkpoint_without_a_one_step_exchange(tmp_path, format, first):
    """Always on CPU ranks, since it forks a job for each moment."""
    print(jobs.succeed(kill_at_every_moment, tmp_path, ranks=1, group=False, cpu=True, format=format, first=first))
