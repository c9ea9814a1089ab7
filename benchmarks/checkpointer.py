"""`Checkpointer` against stock `dcp.async_save`, in one run: how long a save blocks, its memory, and `after_step`.

python benchmarks/checkpointer.py [--megabytes 480] [--ranks 2] [--repeats 7] [--steps 30] [--directory DIR]

The state is that of save.py. Stock is `get_state_dict` and `dcp.async_save` on a gloo group of its own. Each save ends
before the next begins. Times are the slowest rank's. Memory is the most that a rank's resident set rose over all of a
saver's saves, as a multiple of the bytes that a rank writes. It uses CUDA and NCCL if there is a GPU for each rank.
"""

import argparse
import ctypes
import os
import shutil
import statistics
import tempfile
import time
import warnings
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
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


def be_rank(rank, args, folder):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    device = torch.device("cuda", rank) if torch.cuda.device_count() >= args.ranks else torch.device("cpu")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    store = dist.TCPStore("127.0.0.1", args.port, args.ranks)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", store=store, rank=rank, world_size=args.ranks)
    group = dist.new_group(backend="gloo")
    if rank == 0:
        print(f"torch {torch.__version__}, {args.ranks} {device.type} ranks, medians of {args.repeats} after the first")
        print(ROW.format(*HEAD, "step ms", "after_step ms", "share"))
    for wrapper in args.wrappers:
        compare(wrapper, args, folder, device, group)
    dist.destroy_process_group()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--megabytes", type=int, default=480)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--directory", help="where to write; the default is the system's temporary directory")
    parser.add_argument("--wrappers", nargs="+", choices=("fsdp2", "fsdp1", "ddp"), default=("fsdp2", "fsdp1", "ddp"))
    args = parser.parse_args()
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    server = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    args.port = server.port
    with tempfile.TemporaryDirectory(dir=args.directory) as folder:
        torch.multiprocessing.spawn(be_rank, (args, Path(folder)), args.ranks)


if __name__ == "__main__":
    main()
