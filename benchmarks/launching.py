"""Starts the ranks of one of the guard's benchmarks. They use CUDA and NCCL if there is a GPU for each."""

import argparse
import os
import tempfile
import warnings
from pathlib import Path

import torch
import torch.distributed as dist

WRAPPERS = ("fsdp2", "fsdp1", "ddp")


def options(doc, repeats=7, wrappers=True):
    parser = argparse.ArgumentParser(description=doc.partition("\n")[0])
    parser.add_argument("--megabytes", type=int, default=480)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=repeats)
    parser.add_argument("--directory", help="where to write; the default is the system's temporary directory")
    if wrappers:
        parser.add_argument("--wrappers", nargs="+", choices=WRAPPERS, default=WRAPPERS)
    return parser


def launch(be_rank, args):
    """Each rank calls `be_rank(rank, args, folder, device)`."""
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    server = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    with tempfile.TemporaryDirectory(dir=args.directory) as folder:
        torch.multiprocessing.spawn(_join, (be_rank, args, Path(folder), server.port), args.ranks)


def _join(rank, be_rank, args, folder, port):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    device = torch.device("cuda", rank) if torch.cuda.device_count() >= args.ranks else torch.device("cpu")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    store = dist.TCPStore("127.0.0.1", port, args.ranks)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", store=store, rank=rank, world_size=args.ranks)
    be_rank(rank, args, folder, device)
    dist.destroy_process_group()
