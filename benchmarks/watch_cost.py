"""What `watch()` adds to a training step and to a `torch.save` of 400 MB, on two CPU ranks.

`python benchmarks/watch_cost.py` prints one table. Run it on an idle machine. Watched and unwatched rounds alternate
in the same processes, and each figure is the median over pairs of neighbouring rounds.
"""

import contextlib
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
SAVE_PAIRS, TENSORS, MEGABYTES = 15, 400, 400


def alternate(measure, pairs):
    """The seconds of an unwatched round, and what watching adds to them."""
    from fsdplint.runtime import watch

    times = {False: [], True: []}
    for pair in range(pairs):
        for watched in (False, True) if pair % 2 else (True, False):
            with watch() if watched else contextlib.nullcontext():
                times[watched].append(measure())
    return median(times[False]), median(on / off for on, off in zip(times[True], times[False], strict=True)) - 1


def calls_into_fsdplint(work):
    """Unlike a time, this count has no noise."""
    calls = []
    sys.setprofile(
        lambda frame, event, _: calls.append(frame.f_globals.get("__name__", "")) if event == "call" else None
    )
    work()
    sys.setprofile(None)
    return sum(name.startswith("fsdplint") for name in calls)


def training():
    import torch
    from torch import nn
    from torch.distributed.fsdp import fully_shard

    from fsdplint.runtime import watch

    def start():
        """Each round builds its objects, so that a watched one goes through the checks of the first steps."""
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

        for _ in range(FIRST_STEPS):
            step()
        return step

    def measure():
        step, begun = start(), time.perf_counter()
        for _ in range(TIMED_STEPS):
            step()
        return (time.perf_counter() - begun) / TIMED_STEPS

    mesh, batch = torch.distributed.device_mesh.init_device_mesh("cpu", (2,)), torch.randn(256, 256)
    with watch():
        calls = calls_into_fsdplint(start())
    return (*alternate(measure, STEP_PAIRS), calls)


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
    step, added_to_step, calls = training()
    save, added_to_save = saving(folder)
    if dist.get_rank() == 0:
        print("| Measure | Unwatched | Added by watch() | Target |\n|---|---|---|---|")
        print(f"| Training step | {step * 1e3:.1f} ms | {added_to_step:+.1%} | under 1% |")
        print(f"| Calls into fsdplint in such a step | 0 | {calls} | 0 |")
        print(f"| torch.save of {MEGABYTES} MB | {save * 1e3:.0f} ms | {added_to_save:+.1%} | at most 10% |")
    dist.destroy_process_group()


def main():
    paths = os.pathsep.join(str(ROOT / part) for part in ("", "rules", "runtime"))
    env = {**os.environ, "PYTHONPATH": paths, "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    env.setdefault("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    with socket.create_server(("127.0.0.1", 0)) as server:
        launcher.append(f"--master-port={server.getsockname()[1]}")
    with tempfile.TemporaryDirectory() as folder:
        return subprocess.run([*launcher, __file__, folder], env=env, check=False).returncode


if __name__ == "__main__":
    sys.exit(rank(Path(sys.argv[1])) if "RANK" in os.environ else main())
