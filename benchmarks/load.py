"""The guard's `load` against stock `dcp.load`, in one run: wall time and CPU time.

python benchmarks/load.py [--megabytes 480] [--ranks 2] [--repeats 7] [--directory DIR] [--wrappers fsdp2 fsdp1 ddp]

The state is that of benchmarks/save.py. Stock is `get_state_dict`, `dcp.load` and `set_state_dict`. Each reads what its
own saver wrote, from the page cache, in turns: into an optimizer that is fresh, as in a restarted job, and into one
that has stepped. It uses CUDA and NCCL if there is a GPU for each rank. Linux only.
"""

import ctypes
import statistics
import time

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from launching import launch, options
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


def be_rank(rank, args, folder, device):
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


if __name__ == "__main__":
    launch(be_rank, options(__doc__).parse_args())
