"""Ranks that stand for other machines: behind an NFS client's cache, and started by a launcher that is not torchrun."""

import errno
import os
import sys
from pathlib import Path

import pytest
import torch.distributed as dist
from torch import nn

from fsdplint.runtime import load, preflight, save
from tests.runtime.jobs import on_ranks, rank


def remember_missing_names():
    """By nfs(5), a client keeps "not found" until it opens or changes the directory, or a minute has passed."""
    missing = set()

    def remembering(real):
        def look_up(path, *arguments, **options):
            name = Path(os.path.abspath(path)) if isinstance(path, str | Path) else Path()
            if not missing.isdisjoint((name, *name.parents)):
                raise FileNotFoundError(errno.ENOENT, "No such file or directory", str(name))
            try:
                return real(path, *arguments, **options)
            except FileNotFoundError:
                missing.add(next(each for each in (*reversed(name.parents), name) if not os.access(each, os.F_OK)))
                raise

        return look_up

    def forget(event, arguments):
        if event in ("os.scandir", "os.listdir", "os.mkdir") and isinstance(arguments[0], str | Path):
            folder = Path(os.path.abspath(arguments[0]))
            folder = folder.parent if event == "os.mkdir" else folder
            if missing.isdisjoint((folder, *folder.parents)):
                missing.difference_update([name for name in missing if name.parent == folder])

    os.stat, os.lstat = remembering(os.stat), remembering(os.lstat)
    sys.addaudithook(forget)


@pytest.mark.parametrize("format", ["sharded", "full"])
@on_ranks(cpu=True)
def test_a_name_that_another_machine_once_found_missing(format):
    if rank() == 1:
        remember_missing_names()
    state = {"model": nn.Linear(2, 2), "step": 1}
    assert not os.path.exists("runs/last")
    dist.barrier()
    preflight(state, "runs", format)
    assert not os.path.exists("runs/last")
    dist.barrier()
    save(state, "runs/last", format)
    load(loaded := {"model": nn.Linear(2, 2), "step": 0}, "runs/last")
    assert loaded["step"] == 1


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="needs Linux's count of bytes read")
@on_ranks(ranks=3, cpu=True)
def test_one_rank_of_a_machine_verifies_a_full_checkpoint():
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    del os.environ["LOCAL_RANK"]
    state = {"model": nn.Linear(2048, 2048)}
    nn.init.ones_(state["model"].weight)
    save(state, "last.pt", "full")
    load(state, "last.pt")
    before = bytes_read()
    load(state, "last.pt")
    assert round((bytes_read() - before) / os.path.getsize("last.pt")) == (rank() == 0)
