"""A DDP trainer for GPUs. It resumes exactly, but for the faults that `--plant` names."""

import argparse
import copy
import os

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--plant", type=lambda text: text.split(","), default=[])
parser.add_argument("--once", action="store_true", help="save only once")
args = parser.parse_args()

assert torch.cuda.is_available()
dist.init_process_group("nccl")
rank, device = dist.get_rank(), torch.device("cuda", int(os.environ["LOCAL_RANK"]))
torch.cuda.set_device(device)
torch.manual_seed(0)
dataset = TensorDataset(torch.randn(40, 8), torch.randint(2, (40,)))
net = nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.Dropout(0.2), nn.Linear(16, 2)).to(device)
ema = copy.deepcopy(net).requires_grad_(False)
model = DistributedDataParallel(net, device_ids=[device.index])
optimizer = torch.optim.AdamW(model.parameters(), 1e-2, fused=True)
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 20)
scaler = torch.amp.GradScaler("cuda", init_scale=256, growth_interval=2)
sampler = DistributedSampler(dataset)
loader = DataLoader(dataset, batch_size=4, sampler=sampler, pin_memory=True)
torch.manual_seed(1 + rank)
parts = {"weights": net, "optimizer": optimizer, "schedule": scheduler, "scaler": scaler, "module": ema}


def save(step):
    generators = [None] * dist.get_world_size()
    if rank == 0 or "hang" not in args.plant:
        dist.all_gather_object(generators, torch.cuda.get_rng_state())
    if rank == 0:
        state = {name: part.state_dict() for name, part in parts.items()}
        path = "last.pt" if "interrupted-save" in args.plant else "last.tmp"
        torch.save({**state, "step": step, "generators": generators}, path)
        os.replace(path, "last.pt")


step = position = 0
if os.path.exists("last.pt"):
    checkpoint = torch.load("last.pt", map_location=device)
    for name, part in parts.items():
        if name not in args.plant:
            part.load_state_dict(checkpoint[name])
    step = checkpoint["steps" if "crash" in args.plant else "step"]
    position = 0 if "data" in args.plant else step % len(loader)
    if "rng" not in args.plant:
        torch.cuda.set_rng_state(checkpoint["generators"][0 if "one-rng" in args.plant else rank].cpu())

for epoch in range(step // len(loader), 3):
    sampler.set_epoch(0 if "later-epoch" in args.plant and position else epoch)
    for index, (inputs, labels) in enumerate(loader):
        if index < position:
            continue
        with torch.autocast("cuda"):
            loss = nn.functional.cross_entropy(model(inputs.to(device, non_blocking=True)), labels.cuda())
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        scheduler.step()
        with torch.no_grad():
            for average, parameter in zip(ema.parameters(), net.parameters()):
                average.lerp_(parameter, 0.1)
        step += 1
        if step == 3 or (step % 3 == 0 and not args.once):
            save(step)
    position = 0
dist.destroy_process_group()
