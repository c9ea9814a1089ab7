"""Run an unmodified training script on real CPU ranks (gloo, on loopback).

    from tests.ranks import run

    job = run(folder, "main.py", family="lightning", prelude="import mylib; mylib.setup()")
    assert job.ok, job

Sharding and collectives are real; `devices.py` removes only the need for a GPU. A server process imports the
libraries once and forks the ranks of every job, so a job costs what its script does.
"""

from __future__ import annotations

import atexit
import functools
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
FAMILIES = ("torch", "lightning", "accelerate", "fairscale", "deepspeed")


@dataclass(frozen=True)
class Job:
    codes: tuple[int, ...]  # by rank; minus the signal's number for a rank that was killed
    outputs: tuple[str, ...]  # by rank: standard output and error together
    stopped: bool  # some rank outlived the limit

    @property
    def ok(self):
        return not any(self.codes)

    @property
    def output(self):
        return "\n".join(self.outputs)

    def __repr__(self):
        ranks = enumerate(zip(self.codes, self.outputs, strict=True))
        return "".join(f"\n--- rank {rank}, exit {code}\n{output[-4000:]}" for rank, (code, output) in ranks)


def run(
    folder,
    script="main.py",
    *,
    ranks=2,
    nodes=1,
    family="torch",
    config=None,
    prelude="",
    args=(),
    env=None,
    timeout=120,
    limit=300,
    python=sys.executable,
):
    """Run `script` with `folder` as the working directory, as `torchrun` would, and wait for every rank.

    `nodes` splits the ranks over pretended machines, for LOCAL_RANK. `config` is an Accelerate launcher file.
    `prelude` is Python that each rank runs first. `timeout` bounds one collective and replaces the script's own: keep
    it long unless a hang is expected. `limit` bounds the job. Both are in seconds. `python` may be the interpreter of
    another environment.
    """
    if family not in FAMILIES:
        raise ValueError(f"unknown family {family!r}: expected one of {', '.join(FAMILIES)}")
    server = _server(str(python))
    with tempfile.TemporaryDirectory(prefix="ranks-") as logs:
        request = {
            "folder": str(Path(folder).resolve()),
            "script": str(script),
            "ranks": ranks,
            "nodes": nodes,
            "family": family,
            "config": config and str(config),
            "prelude": prelude,
            "args": [str(arg) for arg in args],
            "env": dict(env or {}),
            "timeout": timeout,
            "limit": limit,
            "logs": logs,
        }
        print(json.dumps(request), file=server.stdin, flush=True)
        line = server.stdout.readline()
        if not line:
            _server.cache_clear()
            raise RuntimeError("the rank server died; its traceback is on standard error")
        answer = json.loads(line)
        outputs = tuple(Path(logs, str(rank)).read_text(errors="replace") for rank in range(ranks))
    return Job(tuple(answer["codes"]), outputs, answer["stopped"])


@functools.cache
def _server(python):
    env = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(str(ROOT / part) for part in ("", "rules", "runtime")),
        "OMP_NUM_THREADS": "1",
        "CUDA_VISIBLE_DEVICES": "",
        "HF_HUB_OFFLINE": "1",
        "TOKENIZERS_PARALLELISM": "false",
    }
    command = [python, "-u", "-m", "tests.ranks.server"]
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env, cwd=ROOT)
    atexit.register(server.communicate)
    return server
