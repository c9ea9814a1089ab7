"""What `watch()` adds to a training step, to a resume and to a `torch.save` of 400 MB, on two CPU ranks.

`python benchmarks/watch_cost.py` prints one table. Run it on an idle machine. Watched and unwatched rounds alternate
in the same processes, and each figure is the median over pairs of neighbouring rounds, with its 95% interval.
`python benchmarks/watch_cost.py --ranks 1` needs only one idle core.
"""

import argparse
import contextlib
import functools
import logging
import math
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

ROOT = Path(__file__).parents[1]
STEP_PAIRS, FIRST_STEPS, TIMED_STEPS = 60, 8, 12
RESUME_PAIRS = 15
SAVE_PAIRS, TENSORS, MEGABYTES = 15, 400, 400


def alternate(measure, pairs):
    """The seconds of an unwatched round, and what watching adds to them."""
    from fsdplint.runtime import watch

    times = {False: [], True: []}
    for pair in range(pairs):
        for watched in (False, True) if pair % 2 else (True, False):
            with watch() if watched else contextlib.nullcontext():
                times[watched].append(measure())
    added = sorted(on / off - 1 for on, off in zip(times[True], times[False], strict=True))
    outside = max(0, round(pairs / 2 - 0.98 * math.sqrt(pairs)) - 1)
    interval = f"{added[outside]:+.1%} to {added[-1 - outside]:+.1%}"
    return f"{median(times[False]) * 1e3:.1f} ms | {median(added):+.1%} ({interval})"


def seconds_of(work):
    begun = time.perf_counter()
    work()
    return time.perf_counter() - begun


def calls_into_fsdplint(work):
    """Unlike a time, this count has no noise."""
    calls = []
    sys.setprofile(
        lambda frame, event, _: calls.append(frame.f_globals.get("__name__", "")) if event == "call" else None
    )
    work()
    sys.setprofile(None)
    return sum(name.startswith("fsdplint") for name in calls)


def training(folder):
    import torch
    from torch import nn
    from torch.distributed.fsdp import fully_shard

    from fsdplint.runtime import watch

    def start():
        """Each round resumes, so that a watched one goes through the checks of a load and of the first steps."""
        model = nn.Sequential(*(nn.Linear(256, 256) for _ in range(4)))
        fully_shard(model, mesh=mesh)
        optimizer = torch.optim.AdamW(model.parameters())
        scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 100)

        def step():
            model(batch).pow(2).mean().backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
            torch.distributed.barrier()

        live, first = {"model": model, "optimizer": optimizer, "scheduler": scheduler}, 0
        if path.exists():
            saved = torch.load(path)
            for key, each in live.items():
                each.load_state_dict(saved[key])
            first = saved["step"]
        for _ in range(first, first + FIRST_STEPS):
            step()
        if not first:
            torch.save({**{key: each.state_dict() for key, each in live.items()}, "step": FIRST_STEPS}, path)
        return step

    def measure():
        step = start()
        return median(seconds_of(step) for _ in range(TIMED_STEPS))

    mesh = torch.distributed.device_mesh.init_device_mesh("cpu", (torch.distributed.get_world_size(),))
    batch, path = torch.randn(256, 256), folder / f"rank{mesh.get_rank()}.pt"
    start()
    with watch():
        calls = calls_into_fsdplint(start())
    return alternate(measure, STEP_PAIRS), calls


def resuming(folder):
    """From the load to the end of the first step, which is all that watching a resume adds to."""
    import torch
    from torch import nn

    def build():
        model = nn.Sequential(*(nn.Linear(256, 256, bias=False) for _ in range(TENSORS)))
        for parameter in model.parameters():
            parameter.grad = torch.ones_like(parameter)
        return model, torch.optim.AdamW(model.parameters())

    def resume(model, optimizer):
        saved = torch.load(path)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        first = saved["step"]
        for _ in range(first, first + 1):
            optimizer.step()

    path, (model, optimizer) = folder / f"resume{torch.distributed.get_rank()}.pt", build()
    optimizer.step()
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": 1}, path)
    return alternate(lambda: seconds_of(functools.partial(resume, *build())), RESUME_PAIRS)


def saving(folder):
    import torch
    import torch.distributed as dist

    first = dist.get_rank() == 0
    state = {f"layer{index}.weight": torch.ones(MEGABYTES * 250_000 // TENSORS) for index in range(TENSORS * first)}

    def measure():
        dist.barrier()
        begun = time.perf_counter()
        if first:
            torch.save({"model": state, "step": 1}, folder / "model.pt")
        seconds = time.perf_counter() - begun
        if first:
            (folder / "model.pt").unlink()
        dist.barrier()
        return seconds

    return alternate(measure, SAVE_PAIRS)


def rank(folder):
    import torch.distributed as dist

    dist.init_process_group("gloo")
    logging.getLogger("fsdplint").setLevel(logging.WARNING)
    (step, calls), resume, save = training(folder), resuming(folder), saving(folder)
    if dist.get_rank() == 0:
        print("| Measure | Unwatched | Added by watch() | Target |\n|---|---|---|---|")
        print(f"| Training step of a resumed run | {step} | under 1% |")
        print(f"| Calls into fsdplint in such a step | 0 | {calls} | 0 |")
        print(f"| Load of {TENSORS} parameters with their moments, and the first step | {resume} | |")
        print(f"| torch.save of {MEGABYTES} MB | {save} | at most 10% |")
    dist.destroy_process_group()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ranks", type=int, default=2)
    ranks = f"--nproc-per-node={parser.parse_args().ranks}"
    paths = os.pathsep.join(str(ROOT / part) for part in ("", "rules", "runtime"))
    env = {**os.environ, "PYTHONPATH": paths, "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    env.setdefault("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    launcher = [sys.executable, "-m", "torch.distributed.run", ranks, "--master-addr=127.0.0.1"]
    with socket.create_server(("127.0.0.1", 0)) as server:
        launcher.append(f"--master-port={server.getsockname()[1]}")
    with tempfile.TemporaryDirectory() as folder:
        return subprocess.run([*launcher, __file__, folder], env=env, check=False).returncode


if __name__ == "__main__":
    sys.exit(rank(Path(sys.argv[1])) if "RANK" in os.environ else main())
