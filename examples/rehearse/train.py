"""A DDP trainer for GPUs whose checkpoint looks complete: weights, optimizer, scheduler and step."""

import argparse
import os

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

parser = argparse.ArgumentParser()
parser.add_argument("--width", type=int, default=4096)
parser.add_argument("--steps", type=int, default=100_000)
parser.add_argument("--save-every", type=int, default=1000)
parser.add_argument("--careful", action="store_true", help="also keep the generators, and save atomically")
args = parser.parse_args()

dist.init_process_group("nccl")
rank, gpu = dist.get_rank(), int(os.environ["LOCAL_RANK"])
torch.cuda.set_device(gpu)
torch.manual_seed(rank)
net = nn.Sequential(nn.Embedding(256, args.width), nn.Dropout(0.1), nn.Linear(args.width, 256)).cuda()
model = DistributedDataParallel(net, device_ids=[gpu])
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.steps)
parts = {"model": net, "optimizer": optimizer, "scheduler": scheduler}
text = torch.tensor(list(b"the quick brown fox jumps over the lazy dog. " * 50))
windows = torch.Generator().manual_seed(rank)


def save(step):
    state = {"step": step} | {name: part.state_dict() for name, part in parts.items()}
    if args.careful:
        state["generators"] = [None] * dist.get_world_size()
        dist.all_gather_object(state["generators"], (windows.get_state(), torch.cuda.get_rng_state()))
    if rank == 0 and args.careful:
        torch.save(state, "last.tmp")
        os.replace("last.tmp", "last.pt")
    elif rank == 0:
        torch.save(state, "last.pt")


def load():
    state = torch.load("last.pt", map_location="cpu")
    for name, part in parts.items():
        part.load_state_dict(state[name])
    if args.careful:
        windows.set_state(state["generators"][rank][0])
        torch.cuda.set_rng_state(state["generators"][rank][1])
    return state["step"]


for step in range(load() + 1 if os.path.exists("last.pt") else 1, args.steps + 1):
    starts = torch.randint(len(text) - 33, (8, 1), generator=windows)
    tokens = text[starts + torch.arange(33)].cuda()
    with torch.autocast("cuda", torch.bfloat16):
        loss = nn.functional.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())
    loss.backward()
    optimizer.step()
    scheduler.step()
    optimizer.zero_grad()
    if step % args.save_every == 0:
        save(step)
dist.destroy_process_group()
