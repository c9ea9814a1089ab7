"""`Checkpointer` against stock `dcp.async_save`, in one run: how long a save blocks, its memory, and `after_step`.

python benchmarks/checkpointer.py [--megabytes 480] [--ranks 2] [--repeats 7] [--steps 30] [--directory DIR]

The state is that of save.py. Stock is `get_state_dict` and `dcp.async_save` on a gloo group of its own. Each save ends
before the next begins. Times are the slowest rank's. Memory is the most that a rank's resident set rose over all of a
saver's saves, as a multiple of the bytes that a rank writes. It uses CUDA and NCCL if there is a GPU for each rank.
"""

import ctypes
import shutil
import statistics
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from launching import launch, options
from save import MEGABYTE, WIDTH, build, resident
from torch.distributed.checkpoint.state_dict import get_state_dict

from fsdplint.runtime import Checkpointer

HEAD = ("wrapper", "state MB", "stock s", "guard s", "ratio", "first: stock", "guard", "copies: stock", "guard")
ROW = "{:8} {:>8} {:>8} {:>8} {:>6} {:>13} {:>6} {:>14} {:>6} {:>8} {:>14} {:>7}"
BATCH = 64


def slowest(value, group):
    figure = torch.tensor(value, dtype=torch.float64)
    dist.all_reduce(figure, dist.ReduceOp.MAX, group)
    return figure.item()


def blocked(start, finish, repeats, group):
    """The seconds of each `start`, and the rise in memory."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, seconds = resident("VmRSS"), []
    for number in range(1, repeats + 2):
        dist.barrier(group)
        begun = time.perf_counter()
        pending = start(number)
        own = time.perf_counter() - begun
        finish(pending)
        seconds.append(slowest(own, group))
    return seconds, slowest(resident("VmHWM") - before, group)


def stepping(state, checkpoints, first, steps, device, group):
    """The mean seconds of a step, and of the `after_step` that follows it."""
    spent = [0.0, 0.0]
    for step in range(first, first + steps):
        begun = time.perf_counter()
        state["model"](torch.randn(BATCH, WIDTH, device=device)).square().mean().backward()
        state["optimizer"].step()
        state["optimizer"].zero_grad()
        trained = time.perf_counter()
        checkpoints.after_step(step)
        spent = [spent[0] + trained - begun, spent[1] + time.perf_counter() - trained]
    return [slowest(each / steps, group) for each in spent]


def compare(wrapper, args, folder, device, group):
    state, size = build(wrapper, args.megabytes, device)

    def stock(number):
        weights, moments = get_state_dict(state["model"], state["optimizer"])
        writer = dcp.FileSystemWriter(folder / "stock")
        return dcp.async_save({"model": weights, "optimizer": moments}, storage_writer=writer, process_group=group)

    with Checkpointer(state, folder / "guard", every=10**6, keep=1) as checkpoints:
        ours, our_memory = blocked(checkpoints.save, lambda _: checkpoints.wait(), args.repeats, group)
        step, call = stepping(state, checkpoints, args.repeats + 2, args.steps, device, group)
    theirs, their_memory = blocked(stock, lambda future: future.result(), args.repeats, group)
    if dist.get_rank() == 0:
        medians = [statistics.median(each[1:]) for each in (theirs, ours)]
        copies = [each / (3 * size / args.ranks) for each in (their_memory, our_memory)]
        cells = [*(f"{each:.3f}" for each in medians), f"{medians[1] / medians[0]:.2f}"]
        cells += [f"{theirs[0]:.3f}", f"{ours[0]:.3f}", *(f"{each:.2f}" for each in copies)]
        cells += [f"{step * 1e3:.0f}", f"{call * 1e3:.3f}", f"{call / step:.2%}"]
        print(ROW.format(wrapper, 3 * size // MEGABYTE, *cells), flush=True)
        for name in ("stock", "guard"):
            shutil.rmtree(folder / name)
    dist.barrier(group)


def be_rank(rank, args, folder, device):
    group = dist.new_group(backend="gloo")
    if rank == 0:
        print(f"torch {torch.__version__}, {args.ranks} {device.type} ranks, medians of {args.repeats} after the first")
        print(ROW.format(*HEAD, "step ms", "after_step ms", "share"))
    for wrapper in args.wrappers:
        compare(wrapper, args, folder, device, group)


if __name__ == "__main__":
    parser = options(__doc__)
    parser.add_argument("--steps", type=int, default=30)
    launch(be_rank, parser.parse_args())
