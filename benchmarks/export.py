"""`export` against gathering a full state dict and writing it, in one run: wall time, and a rank's extra memory.

python benchmarks/export.py [--megabytes 480] [--shard-megabytes 50 100] [--ranks 2] [--repeats 3] [--directory DIR]

The model is a stack of linear layers under FSDP2. Stock is `get_model_state_dict` with `full_state_dict` and
`cpu_offload`, then safetensors' `save_file` and a sync on rank 0. It uses CUDA and NCCL if there is a GPU for each
rank. Linux only.
"""

import functools
import os
import statistics

import torch
import torch.distributed as dist
from launching import launch, options
from safetensors.torch import save_file
from save import MEGABYTE, WIDTH, measure  # which also puts the checkout on the path
from torch import nn
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

from fsdplint.runtime import export

ROW = "{:36} {:>8} {:>9}"


def build(megabytes, device):
    layers = -(-megabytes * MEGABYTE // (4 * WIDTH * WIDTH))
    mesh = init_device_mesh(device.type, (dist.get_world_size(),))
    model = nn.Sequential(*(fully_shard(nn.Linear(WIDTH, WIDTH, device=device), mesh=mesh) for _ in range(layers)))
    return fully_shard(model, mesh=mesh)


def stock(model, path):
    weights = get_model_state_dict(model, options=StateDictOptions(full_state_dict=True, cpu_offload=True))
    if dist.get_rank() == 0:
        path.mkdir()
        save_file(weights, path / "model.safetensors", metadata={"format": "pt"})
        with (path / "model.safetensors").open("rb+") as file:
            os.fsync(file.fileno())


def be_rank(rank, args, folder, device):
    model = build(args.megabytes, device)
    savers = {"full state dict": stock}
    for size in args.shard_megabytes:
        savers[f"export, {size} MB files"] = saver = functools.partial(export, max_shard_size=size * MEGABYTE)
        savers[f"export, {size} MB files, to bfloat16"] = functools.partial(saver, dtype=torch.bfloat16)
    runs = {name: [] for name in savers}
    for _ in range(args.repeats + 1):
        for name, saver in savers.items():
            runs[name].append(measure(saver, model, folder / "export", device))
    if rank == 0:
        size = sum(4 * parameter.numel() for parameter in model.parameters()) // MEGABYTE
        print(f"torch {torch.__version__}, {args.ranks} {device.type} ranks, {size} MB, medians of {args.repeats}")
        print(ROW.format("", "seconds", "extra MB"))
        for name, figures in runs.items():
            seconds, memory = zip(*figures[1:], strict=True)  # the first one warms up
            print(ROW.format(name, f"{statistics.median(seconds):.2f}", f"{max(memory) / MEGABYTE:.0f}"))


if __name__ == "__main__":
    parser = options(__doc__, repeats=3, wrappers=False)
    parser.add_argument("--shard-megabytes", type=int, nargs="+", default=(50, 100))
    launch(be_rank, parser.parse_args())
