"""The guard's sharded `save` against stock `dcp.save`, in one run: wall time, and each rank's extra memory.

python benchmarks/save.py [--megabytes 480] [--ranks 2] [--repeats 7] [--directory DIR] [--wrappers fsdp2 fsdp1 ddp]

The state is a stack of linear layers and AdamW's moments. Stock is `get_state_dict` and `dcp.save`. Both sync their
files and write to a new path, in turns. It uses CUDA and NCCL if there is a GPU for each rank. Linux only.
"""

import ctypes
import re
import shutil
import statistics
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from launching import launch, options
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.fsdp.wrap import ModuleWrapPolicy

sys.path[:0] = [str(Path(__file__).parents[1] / part) for part in ("", "rules", "runtime")]

from fsdplint.runtime import save  # noqa: E402

WIDTH = 1024
MEGABYTE = 10**6
ROW = "{:8} {:>9} {:>9} {:>8} {:>8} {:>6} {:>15} {:>15}"


def build(wrapper, megabytes, device):
    layers = -(-megabytes * MEGABYTE // (3 * 4 * WIDTH * WIDTH))
    model = nn.Sequential(*(nn.Linear(WIDTH, WIDTH) for _ in range(layers))).to(device)
    size = sum(parameter.nbytes for parameter in model.parameters())
    if wrapper == "fsdp2":
        mesh = init_device_mesh(device.type, (dist.get_world_size(),))
        for unit in (*model, model):
            fully_shard(unit, mesh=mesh)
    elif wrapper == "fsdp1":
        model = FullyShardedDataParallel(model, device_id=device, auto_wrap_policy=ModuleWrapPolicy({nn.Linear}))
    else:
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters())
    model(torch.randn(2, WIDTH, device=device)).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    return {"model": model, "optimizer": optimizer}, size


def stock(state, path):
    weights, moments = get_state_dict(state["model"], state["optimizer"])
    dcp.save({"model": weights, "optimizer": moments}, checkpoint_id=path)


def resident(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def measure(saver, state, path, device):
    """The slowest rank's seconds, and the most that a rank's memory rose: host and device together."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident("VmRSS")
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before += torch.cuda.memory_allocated()
    dist.barrier()
    start = time.perf_counter()
    saver(state, path)
    seconds = time.perf_counter() - start
    peak = resident("VmHWM") + (torch.cuda.max_memory_allocated() if device.type == "cuda" else 0)
    figures = torch.tensor([seconds, peak - before], dtype=torch.float64, device=device)
    dist.all_reduce(figures, dist.ReduceOp.MAX)
    if dist.get_rank() == 0:
        shutil.rmtree(path)
    return figures.tolist()


def be_rank(rank, args, folder, device):
    if rank == 0:
        print(f"torch {torch.__version__}, {args.ranks} {device.type} ranks, medians of {args.repeats}")
        print(
            ROW.format(
                "wrapper", "state MB", "model MB", "stock s", "guard s", "ratio", "stock extra MB", "guard extra MB"
            )
        )
    for wrapper in args.wrappers:
        state, size = build(wrapper, args.megabytes, device)
        runs = {stock: [], save: []}
        for repeat in range(args.repeats + 1):
            for saver in (stock, save) if repeat % 2 else (save, stock):
                runs[saver].append(measure(saver, state, folder / "checkpoint", device))
        seconds = [statistics.median(run[0] for run in runs[saver][1:]) for saver in runs]  # the first one warms up
        memory = [max(run[1] for run in runs[saver][1:]) / MEGABYTE for saver in runs]
        cells = (*(f"{each:.2f}" for each in (*seconds, seconds[1] / seconds[0])), *(f"{each:.0f}" for each in memory))
        if rank == 0:
            print(ROW.format(wrapper, 3 * size // MEGABYTE, size // MEGABYTE, *cells), flush=True)


if __name__ == "__main__":
    launch(be_rank, options(__doc__).parse_args())
