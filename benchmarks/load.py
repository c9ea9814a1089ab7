"""The guard's `load` against stock `dcp.load`, in one run: wall time and CPU time.

python benchmarks/load.py [--megabytes 480] [--ranks 2] [--repeats 7] [--directory DIR] [--wrappers fsdp2 fsdp1 ddp]

The state is that of benchmarks/save.py. Stock is `get_state_dict`, `dcp.load` and `set_state_dict`. Each reads what its
own saver wrote, from the page cache, in turns: into an optimizer that is fresh, as in a restarted job, and into one
that has stepped. It uses CUDA and NCCL if there is a GPU for each rank. Linux only.
"""

import argparse
import ctypes
import os
import statistics
import tempfile
import time
import warnings
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from save import MEGABYTE, build
from save import stock as save_stock
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict

from fsdplint.runtime import load, save

ROW = "{:8} {:9} {:>9} {:>8} {:>8} {:>6} {:>12} {:>12} {:>6}"
TITLES = ("wrapper", "optimizer", "state MB", "stock s", "guard s", "ratio", "stock CPU s", "guard CPU s", "ratio")


def stock(state, path):
    weights, moments = get_state_dict(state["model"], state["optimizer"])
    loaded = {"model": weights, "optimizer": moments}
    dcp.load(loaded, checkpoint_id=path)
    set_state_dict(
        state["model"], state["optimizer"], model_state_dict=loaded["model"], optim_state_dict=loaded["optimizer"]
    )


def measure(loader, state, path, fresh, device):
    """The slowest rank's seconds, and the most CPU seconds that a rank took."""
    if fresh:
        state["optimizer"].state.clear()
    ctypes.CDLL(None).malloc_trim(0)  # neither finds memory that the other has paged in
    dist.barrier()
    start, used = time.perf_counter(), time.process_time()
    loader(state, path)
    if device.type == "cuda":
        torch.cuda.synchronize()
    figures = torch.tensor([time.perf_counter() - start, time.process_time() - used], device=device)
    dist.all_reduce(figures, dist.ReduceOp.MAX)
    return figures.tolist()


def be_rank(rank, args, folder):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    device = torch.device("cuda", rank) if torch.cuda.device_count() >= args.ranks else torch.device("cpu")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    store = dist.TCPStore("127.0.0.1", args.port, args.ranks)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", store=store, rank=rank, world_size=args.ranks)
    if rank == 0:
        print(f"torch {torch.__version__}, {args.ranks} {device.type} ranks, medians of {args.repeats}")
        print(ROW.format(*TITLES))
    for wrapper in args.wrappers:
        state, size = build(wrapper, args.megabytes, device)
        paths = {stock: folder / f"{wrapper}-stock", load: folder / f"{wrapper}-guard"}
        save_stock(state, paths[stock])
        save(state, paths[load])
        for fresh in (True, False):
            runs = {stock: [], load: []}
            for repeat in range(args.repeats + 1):
                for loader in (stock, load) if repeat % 2 else (load, stock):
                    runs[loader].append(measure(loader, state, paths[loader], fresh, device))
            cells = []
            for column in range(2):
                theirs, ours = (statistics.median(run[column] for run in each[1:]) for each in runs.values())
                cells += [f"{each:.2f}" for each in (theirs, ours, ours / theirs)]
            if rank == 0:
                print(ROW.format(wrapper, "fresh" if fresh else "stepped", 3 * size // MEGABYTE, *cells), flush=True)
    dist.destroy_process_group()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--megabytes", type=int, default=480)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=7)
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
