"""A job with `keep=1` and a save always in flight is killed or signalled at seeded random moments, and started again.

FSDPLINT_SOAK sets how many times, on a disk and on S3. Run it with `-s` for the tally.
"""

import collections
import contextlib
import hashlib
import json
import logging
import os
import random
import signal
import time
import traceback
import warnings
from pathlib import Path

import fsspec
import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

from fsdplint.runtime import Checkpointer
from tests import ranks, s3
from tests.runtime import jobs
from tests.runtime.training import local, seed

TIMES = int(os.environ.get("FSDPLINT_SOAK", 5))
WIDTH = 1000  # a shard is then two parts of an upload
BLOWS = {
    "kill both": [(0, signal.SIGKILL), (1, signal.SIGKILL)],
    "kill rank 0": [(0, signal.SIGKILL)],
    "kill rank 1": [(1, signal.SIGKILL)],
    "signal rank 0": [(0, signal.SIGUSR1)],
    "signal rank 1": [(1, signal.SIGTERM)],
    "signal both": [(0, signal.SIGTERM), (1, signal.SIGTERM)],
    "signal, then kill": [(1, signal.SIGTERM), None, (0, signal.SIGKILL), (1, signal.SIGKILL)],
}


def tell(*words):
    with open("events", "a") as file:
        file.write(json.dumps([dist.get_rank(), *words]) + "\n")


def events(kind):
    *lines, _ = Path("events").read_text().split("\n")
    return [(rank, *rest) for rank, word, *rest in map(json.loads, lines) if word == kind]


class Telling(logging.Handler):
    def emit(self, record):
        if "saved" in record.msg:
            tell("saved", int(record.args[0].name.removeprefix("step-")))


def digest(state):
    found = hashlib.sha256()

    def visit(value):
        if isinstance(value, dict | list):
            pairs = value.items() if isinstance(value, dict) else enumerate(value)
            for key, child in sorted(pairs, key=lambda pair: str(pair[0])):
                found.update(repr(key).encode())
                visit(child)
        else:
            found.update(value.numpy().tobytes() if isinstance(value, torch.Tensor) else repr(value).encode())

    visit([local(state), torch.get_rng_state()])
    return found.hexdigest()


def build():
    seed(0)
    model = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Tanh(), nn.Dropout(0.2), nn.Linear(WIDTH, 2))
    fully_shard(model, mesh=init_device_mesh("cpu", (2,)))
    optimizer = torch.optim.AdamW(model.parameters())
    seed(1 + dist.get_rank())
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.999)
    return {"model": model, "optimizer": optimizer, "scheduler": scheduler, "loss": None}


def train(state):
    inputs = torch.randn(4, WIDTH)
    loss = (state["model"](inputs) - inputs[:, :2]).square().mean()
    loss.backward()
    state["optimizer"].step()
    state["optimizer"].zero_grad()
    state["scheduler"].step()
    state["loss"] = loss.item()


class Telltale(Checkpointer):
    def _store(self, share, step):
        """In the thread that writes and deletes."""
        tell("began")
        remarks = super()._store(share, step)
        tell("done")
        return remarks


def job(root, more):
    logging.getLogger("fsdplint").addHandler(Telling())
    logging.getLogger("fsdplint").setLevel(logging.INFO)
    warnings.filterwarnings("error", "fsdplint")  # such as one that passes over a damaged checkpoint
    state = build()
    with Telltale(state, root, every=1, keep=1) as checkpoints:
        tell("listening")
        step = first = checkpoints.resume()
        tell("resumed", first, digest(state))
        for step in range(first + 1, first + 1 + more):
            train(state)
            if checkpoints.after_step(step):
                break
    tell("ended", step, digest(state))


def unbroken(steps):
    state = build()
    for step in range(max(steps) + 1):
        if step in steps:
            tell("unbroken", step, digest(state))
        train(state)


@contextlib.contextmanager
def started(function, *arguments):
    """Two forked ranks, of which rank 0 serves the store."""
    Path("events").write_text("")
    pids = []
    with jobs.free_port() as port:
        for rank in (0, 1):
            if not (pid := os.fork()):
                try:
                    dist.init_process_group("gloo", f"tcp://127.0.0.1:{port}", rank=rank, world_size=2)
                    function(*arguments)
                except BaseException:
                    traceback.print_exc()
                    os._exit(1)
                os._exit(0)
            pids.append(pid)
        try:
            yield pids
        finally:
            for pid in pids:
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def wait_for(kind, count):
    deadline = time.monotonic() + 120
    while len(found := events(kind)) < count:
        assert time.monotonic() < deadline, f"no {kind}"
        time.sleep(0.005)
    return found


def held(root):
    if root.startswith("s3://"):
        return s3.contents(root)
    ends = (path for path in Path(root).rglob("*") if path.is_file() or not os.listdir(path))
    return sorted(str(path.relative_to(root)) for path in ends)


def soak(root, environment):
    os.environ.update(environment)
    fsspec.config.conf["s3"] = {"default_block_size": 5 << 20}
    with contextlib.suppress(ImportError):
        import s3fs  # noqa: F401 - once, and not in each job
    chance, tally, seen, committed = random.Random(13), collections.Counter(), set(), 0
    with started(job, root.replace("run", "timing"), 3):
        wait_for("resumed", 2)
        begun = time.monotonic()
        wait_for("ended", 2)
        one_save = (time.monotonic() - begun) / 3

    def pause(saves):
        time.sleep(chance.uniform(0, saves * one_save))

    for _ in range(TIMES):
        blow, [when] = chance.choice(list(BLOWS)), chance.choices(("resuming", "training", "writing"), (1, 1, 8))
        with started(job, root, 10**6) as pids:
            wait_for("listening" if when == "resuming" else "resumed", 2)
            pause(0.5 if when == "resuming" else 2)
            if when == "writing":
                wait_for("began", len(events("began")) + 1)
                pause(chance.choice((0.1, 0.3, 1)))
            tally["with a save in flight"] += len(events("began")) > len(events("done"))
            for each in BLOWS[blow]:
                os.kill(pids[each[0]], each[1]) if each else pause(2)
            if "kill" in blow:
                pause(0.3 * (blow != "kill both"))  # until the launcher ends the other rank
            else:
                [(_, stop, _), (_, other, _)] = wait_for("ended", 2)
                assert stop == other and {key.partition("/")[0] for key in held(root)} == {f"step-{stop:08d}"}
        for _, step, _ in events("resumed"):
            assert step >= committed
            committed = step
        committed = max([committed, *(step for _, step in events("saved"))])
        seen |= {*events("resumed"), *events("ended")}
        left = held(root)
        assert len({key.partition("/")[0] for key in left if key.startswith("step-")}) <= 3, left
        tally.update([blow, *["kills that left a save or a deletion unfinished"] * (len(left) not in (0, 4))])
    with started(job, root, 2):
        [(_, last, _), _] = wait_for("ended", 2)
    seen |= {*events("resumed"), *events("ended")}
    assert last >= committed + 2
    assert [key.partition("/")[0] for key in held(root)] == [f"step-{last:08d}"] * 4, held(root)
    with started(unbroken, {step for _, step, _ in seen}):
        expected = wait_for("unbroken", 2 * len({step for _, step, _ in seen}))
    assert seen <= set(expected)
    print(f"soak: {TIMES} interruptions, {last} steps, {len(seen)} states compared, {dict(tally)}")


@pytest.mark.parametrize("store", ["disk", "s3"])
def test_every_restart_goes_on_as_the_unbroken_run_and_nothing_is_left_over(tmp_path, request, store):
    """Always on CPU ranks, since it forks a job for each restart."""
    root, environment = (
        ("runs", {}) if store == "disk" else (f"{request.getfixturevalue('bucket')}/run", s3.environment())
    )
    call = [__name__, "soak", json.dumps({"root": root, "environment": environment}), ""]
    env = {"FSDPLINT_TEST_DEVICE": "cpu", "FSDPLINT_SOAK": TIMES}
    done = ranks.run(tmp_path, jobs.__file__, ranks=1, args=call, env=env, limit=300 + 15 * TIMES)
    assert done.ok, done
    print(done.output.splitlines()[-1])
