"""Runs a function of a test module on real ranks: with CUDA tensors if there is a GPU, and on NCCL if each has its own.

FSDPLINT_TEST_DEVICE=cpu keeps the tests off a GPU.
"""

import contextlib
import functools
import importlib
import inspect
import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

from tests import ranks as cpu_ranks

SOURCES = os.pathsep.join(str(cpu_ranks.ROOT / part) for part in ("", "rules", "runtime"))
LIMIT = 300


@functools.cache
def gpus():
    return 0 if os.environ.get("FSDPLINT_TEST_DEVICE") == "cpu" else torch.cuda.device_count()


def device():
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) % gpus()) if gpus() else torch.device("cpu")


def rank():
    return dist.get_rank() if dist.is_initialized() else 0


@functools.cache  # Lightning clears the variables after a fit
def lightning_devices():
    """The arguments that make a Fabric or a Trainer join the ranks that are running."""
    local = int(os.environ["LOCAL_WORLD_SIZE"])
    return {"accelerator": device().type, "devices": local, "num_nodes": int(os.environ["WORLD_SIZE"]) // local}


def launch(function, folder, ranks=2, family="torch", group=True, cpu=False, nccl=False, **arguments):
    """`folder` is the ranks' working directory. Without `group`, the function makes its own process group, or none.

    With `nccl`, ranks that share a GPU use that too: gloo cannot send a CUDA tensor to one other rank.
    """
    backend = "nccl" if gpus() and not cpu and (nccl or gpus() >= ranks) else "gloo"
    backend = backend if group and family == "torch" else ""
    call = [function.__module__, function.__name__, json.dumps(arguments), backend]
    if family != "torch":
        pytest.importorskip(family)
    if gpus() and not cpu:
        return _spawn(folder, call, ranks)
    return cpu_ranks.run(folder, __file__, ranks=ranks, family=family, args=call, env={"FSDPLINT_TEST_DEVICE": "cpu"})


def succeed(function, folder, **options):
    job = launch(function, folder, **options)
    assert job.ok, job
    return job


def on_ranks(ranks=2, **options):
    """The body of the test runs on every rank, in an empty directory."""

    def decorate(body):
        @functools.wraps(body)
        def test(tmp_path, **arguments):
            succeed(body, tmp_path, ranks=ranks, **options, **arguments)

        folder = inspect.Parameter("tmp_path", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        test.__signature__ = inspect.Signature([folder, *inspect.signature(body).parameters.values()])
        return test

    return decorate


@contextlib.contextmanager
def free_port():
    with socket.socket() as reservation:
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        yield reservation.getsockname()[1]


def _spawn(folder, call, ranks):
    """CUDA does not survive a fork."""
    with free_port() as port, contextlib.ExitStack() as stack:
        logs = [stack.enter_context(tempfile.TemporaryFile("w+")) for _ in range(ranks)]
        command = [sys.executable, "-u", __file__, *call]
        processes = [
            subprocess.Popen(command, cwd=folder, env=_environment(index, ranks, port), stdout=log, stderr=log)
            for index, log in enumerate(logs)
        ]
        stopped = False
        try:
            for process in processes:
                process.wait(LIMIT)
        except subprocess.TimeoutExpired:
            stopped = True
        finally:
            for process in processes:
                process.kill()
        for log in logs:
            log.seek(0)
        return cpu_ranks.Job(tuple(p.wait() for p in processes), tuple(log.read() for log in logs), stopped)


def _environment(index, ranks, port):
    place = {"RANK": index, "WORLD_SIZE": ranks, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    place |= {"LOCAL_RANK": index, "LOCAL_WORLD_SIZE": ranks, "GROUP_RANK": 0}
    if ranks > gpus():  # NCCL lets ranks share a GPU only if it takes each for a machine of its own
        place |= {"LOCAL_RANK": 0, "LOCAL_WORLD_SIZE": 1, "GROUP_RANK": index, "NCCL_HOSTID": f"rank{index}"}
    network = {"NCCL_SOCKET_IFNAME": "lo", "GLOO_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": 1}
    settings = {"PYTHONPATH": SOURCES, "OMP_NUM_THREADS": 1, "CUBLAS_WORKSPACE_CONFIG": ":4096:8", **network, **place}
    return {**os.environ, **{name: str(value) for name, value in settings.items()}}


def _be_rank(module, name, arguments, backend):
    sys.path.remove(str(Path(__file__).parent))
    if gpus():
        torch.cuda.set_device(device())
        torch.use_deterministic_algorithms(True, warn_only=True)
    if backend:
        dist.init_process_group(backend)
    inspect.unwrap(getattr(importlib.import_module(module), name))(**json.loads(arguments))
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    _be_rank(*sys.argv[1:])
