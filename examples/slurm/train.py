"""An FSDP2 job that saves as it trains, stops with a checkpoint on SIGTERM or SIGUSR1, and resumes bit for bit."""

import argparse
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torchdata.stateful_dataloader import StatefulDataLoader
from torchdata.stateful_dataloader.sampler import StatefulDistributedSampler

from fsdplint.runtime import Checkpointer, export

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", type=Path, default=Path("runs/demo"))
parser.add_argument("--width", type=int, default=1024)
parser.add_argument("--steps", type=int, default=100_000)
parser.add_argument("--save-every", type=int, default=500)
parser.add_argument("--keep", type=int, default=2)
args = parser.parse_args()

if "RANK" not in os.environ:  # torchrun sets these, and srun has its own names
    for name, slurms in (("RANK", "PROCID"), ("LOCAL_RANK", "LOCALID"), ("WORLD_SIZE", "NTASKS")):
        os.environ[name] = os.environ[f"SLURM_{slurms}"]
device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if torch.cuda.is_available() else torch.device("cpu")
if device.type == "cuda":
    torch.cuda.set_device(device)
dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
rank, mesh = dist.get_rank(), init_device_mesh(device.type, (dist.get_world_size(),))

torch.manual_seed(0)
blocks = [nn.Sequential(nn.Linear(args.width, args.width), nn.GELU(), nn.Dropout(0.1)) for _ in range(2)]
model = nn.Sequential(nn.Embedding(256, args.width), *blocks, nn.Linear(args.width, 256)).to(device)
for module in (*blocks, model):
    fully_shard(module, mesh=mesh)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda done: min((done + 1) / 20, (20 / (done + 1)) ** 0.5))
torch.manual_seed(1 + rank)  # each rank drops other units

data = torch.tensor(list(b"the quick brown fox jumps over the lazy dog. " * 8)).unfold(0, 33, 8)
sampler = StatefulDistributedSampler(data)
# Workers that are forked inside the `with` block outlive the signal, which reaches them too.
loader = StatefulDataLoader(data, batch_size=4, sampler=sampler, num_workers=2, multiprocessing_context="fork")
state = {"model": model, "optimizer": optimizer, "scheduler": scheduler, "loader": loader, "epoch": 0}


def batches():
    while True:
        sampler.set_epoch(state["epoch"])
        yield from loader
        state["epoch"] += 1


def say(text):
    if rank == 0:
        print(text, flush=True)


with Checkpointer(state, args.out / "checkpoints", every=args.save_every, keep=args.keep) as checkpoints:
    done = checkpoints.resume()
    say(f"starting after step {done}")
    for step, tokens in zip(range(done + 1, args.steps + 1), batches(), strict=False):
        tokens = tokens.to(device)
        loss = nn.functional.cross_entropy(model(tokens[:, :-1].flatten()), tokens[:, 1:].flatten())
        loss.backward()
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
        if step % args.save_every == 0:
            say(f"step {step}: loss {loss.item():.4f}")
        if checkpoints.after_step(step):
            say(f"stopped after step {step}")
            if rank == 0:
                (args.out / "stopped").touch()  # job.sbatch looks for it
            break
    else:
        checkpoints.save(args.steps)
        export(model, args.out / "final")
        say("finished")
dist.destroy_process_group()
