"""What goes wrong on one rank is raised on all, and leaves the job and the old checkpoint usable."""

import logging
import logging.handlers
import os
import resource
import signal
import time
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Shard

from fsdplint.runtime import CheckpointError, load, preflight, sanitize, save
from fsdplint_runtime import private
from fsdplint_runtime.coordination import coordinator
from tests.runtime.jobs import device, launch, on_ranks, rank
from tests.runtime.training import assert_same, build, local, train

FORMATS = ("sharded", "full")


def fails(call, *words, codes=None):
    with pytest.raises(CheckpointError) as raised:
        call()
    for word in words:
        assert word in str(raised.value), raised.value
    assert codes is None or [finding.code for finding in raised.value.findings] == codes, raised.value.findings


def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.02)


class Broken:
    def state_dict(self):
        if rank() == 1:
            raise RuntimeError("no state today")
        return {}

    def load_state_dict(self, state):
        pass


@on_ranks()
def test_a_fault_on_one_rank_is_named_on_all():
    state = train(build("fsdp1"), 1)
    one = rank() == 1
    for format in FORMATS:

        def saving(extra, path="last", format=format):
            return lambda: save({**state, **extra}, path, format=format)

        fails(saving({"hook": [(lambda: 0) if one else 0]}), "rank 1", 'state["hook"][0]', codes=["FSDP108"])
        fails(saving({"x": Broken()}), "rank 1", 'state["x"]', "no state today")
        fails(saving({}, f"last-{rank()}"), "last-0 on rank 0", "last-1 on rank 1", codes=["FSDP205"])
        fails(saving({}, "nowhere://bucket/last" if one else "last"), "rank 1", "no driver")
        fails(saving({"extra": 1} if one else {}), 'state["extra"] is only on rank 1')
        fails(saving({"x": {f"net{rank()}": nn.Linear(1, 1)}}), "rank 1", 'state["x"]["net1"]')
        fails(saving({"x": nn.Linear(1, 1, bias=one)}), "rank 1", 'state["x"]["bias"]')
    fails(lambda: save(state, "last", format=FORMATS[rank()]), "`format`", "'full' on rank 1")
    fails(lambda: (load if one else save)(state, "last"), "save on rank 0, load on rank 1")
    assert os.listdir() == []
    train(state, 1)


@on_ranks()
def test_a_write_error_on_one_rank_keeps_the_old_checkpoint():
    state = train(build("fsdp2"), 1)
    old = local(state)
    for format in FORMATS:
        save(state, format, format=format)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for format, writer in (("sharded", 1), ("sharded", 0), ("full", 0)):
        train(state, 1)
        if rank() == writer:
            resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
        fails(lambda format=format: save(state, format, format=format), f"rank {writer}", "File too large")
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        state["losses"].clear()  # a load keeps the keys that the checkpoint lacks
        load(state, format)
        assert_same(local(state), old)
        assert sorted(os.listdir()) == ["full", "sharded"]


@on_ranks()
def test_damage_to_one_shard_changes_no_rank():
    save(train(build("fsdp2"), 1), "last")
    state = build("fsdp2", start=50)
    before = local(state)
    [shard] = Path("last").glob("__1_*.distcp")
    if rank() == 0:
        data = bytearray(shard.read_bytes())
        data[len(data) // 2] ^= 1
        shard.write_bytes(data)
    fails(lambda: load(state, "last"), f"{shard.name} is damaged")
    assert_same(local(state), before)


@on_ranks()
def test_values_of_one_rank_come_back_to_it():
    own = rank()
    shard = DTensor.from_local(torch.full((2,), own, device=device()), DeviceMesh(device().type, [0, 1]), [Shard(0)])
    values = {
        "position": own,
        "same": float("nan"),
        "order": torch.tensor([own, 1 - own], device=device()),
        "buffer": torch.ones(own + 1),
        "files": {f"part-{own}": [Path("a")] * own, "shard": shard},
        "kind": None if own else {"a": 1},
        "large": "x" * 9_000_000 + str(own),
    }
    for format in FORMATS:
        save(values, format, format=format)
        live = {**dict.fromkeys(values), "files": {"shard": torch.zeros_like(shard)}}
        load(live, format)
        assert_same(local({**live, "same": 0}), local({**values, "same": 0}))
        assert live["order"].device == device()
    assert ("same",) not in torch.load("full")["__fsdplint__"]["per_rank"]
    assert sanitize(values)["position"] == own


@on_ranks()
def test_replicas_that_drifted_apart_and_subgroups_that_differ_are_all_kept():
    state = build("ddp")
    with torch.no_grad():
        state["model"].module.head.bias += rank()
    save(state, "last")
    fresh = build("ddp", start=50)
    load(fresh, "last")
    assert_same(local(fresh), local(state))
    alone = DeviceMesh(device().type, [[0], [1]], mesh_dim_names=("stage", "shard"))["shard"]
    stage = DTensor.from_local(torch.full((2,), rank(), device=device()), alone, [Shard(0)])
    for format in FORMATS:
        save({"stage": stage}, format, format=format)
        load(loaded := {"stage": torch.zeros_like(stage)}, format)
        assert loaded["stage"].to_local().tolist() == [rank()] * 2
    fails(lambda: sanitize({"stage": stage}), 'state["stage"]', "subgroups")


@pytest.mark.parametrize("absent", [0, 1])
@on_ranks(3)
def test_a_rank_that_never_calls_is_named_and_the_job_goes_on(absent):
    state = train(build("fsdp1"), 1)
    notices = logging.handlers.BufferingHandler(100)
    logging.getLogger("fsdplint").addHandler(notices)
    coordinator._NOTICE = 0.1
    calls = [lambda format=format: save(state, "last", format, timeout=1.5) for format in FORMATS]
    for call in [*calls, lambda: load(state, "last", timeout=1.5)]:
        if rank() != absent:
            fails(call, f"rank {absent} did not call", codes=["FSDP201"])
        train(state, 1)  # the absent rank waits in here meanwhile
    told = [None] * 3
    dist.all_gather_object(told, [note.getMessage() for note in notices.buffer])
    for name in ("save", "load"):
        [notice] = [text for texts in told for text in texts if f"to call `{name}`" in text]
        assert f"rank {absent}" in notice.partition(" for ")[2]
    assert os.listdir() == []
    save(state, "last")
    load(state, "last")


def test_the_first_notice_comes_within_half_a_minute():
    assert coordinator._NOTICE < 30


class Stuck(Broken):
    def state_dict(self):
        if rank() == 1:
            wait_for("gave-up")
        return {}


@on_ranks()
def test_a_rank_that_comes_late_or_stalls_raises_too():
    if rank() == 1:
        wait_for("timed-out")
    fails(lambda: save({}, "last", timeout=0.5), f"rank {1 - rank()} did not call")
    Path("timed-out").touch()
    dist.barrier()
    fails(lambda: save({"x": Stuck()}, "last", timeout=3), "rank 1 did not finish taking the state")
    Path("gave-up").touch()
    assert not os.path.exists("last")
    save({}, "last")


def rank_0_is_gone(frozen):
    pids = [None, None]
    dist.all_gather_object(pids, os.getpid())
    coordinator._GRACE = 0.5
    if rank() == 0:
        wait_for("ready")
        if frozen:
            os.kill(pids[0], signal.SIGSTOP)
        os._exit(0)
    Path("ready").touch()
    try:
        fails(lambda: save({}, "last", timeout=2), "rank 0 did not call", codes=["FSDP201"])
    finally:
        if frozen:
            os.kill(pids[0], signal.SIGCONT)
    os._exit(0)


@pytest.mark.parametrize("frozen", [False, True])
def test_losing_the_rank_that_serves_the_store_hangs_nobody(tmp_path, frozen):
    job = launch(rank_0_is_gone, tmp_path, frozen=frozen)
    assert job.ok, job


@on_ranks()
def test_calls_leave_nothing_in_the_store():
    def keys():
        dist.barrier()
        count = private.default_store().num_keys()
        dist.barrier()
        return count

    state = build("fsdp2")
    save(state, "last")
    keys()
    before = keys()
    preflight(state, ".")
    load(state, "last")
    assert keys() == before


@on_ranks()
def test_a_sharded_save_runs_no_collective_so_no_rank_holds_the_whole_model():
    for wrapper in ("fsdp1-one-unit", "fsdp1-orig", "fsdp2"):
        state = train(build(wrapper), 1)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            save(state, "last")
            load(state, "last")
        names = {event.name for event in profile.events()}
        assert "aten::copy_" in names and not any("c10d" in name for name in names)
