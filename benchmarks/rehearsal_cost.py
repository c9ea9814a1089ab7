"""Times a rehearsal of a correct small job beside one plain run of the same steps.

The job is written for the CPU, so that it also runs without a rehearsal. It has epochs and saves several files, so it
is resumed from two checkpoints and from two interrupted saves.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

JOB = """
import os
import torch, torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler

dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(0)
rows = torch.randn(48, 64)
net = nn.Sequential(nn.Linear(64, 256), nn.GELU(), nn.Linear(256, 64))
model = nn.parallel.DistributedDataParallel(net)
optimizer = torch.optim.AdamW(model.parameters())
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 24)
parts = {"model": net, "optimizer": optimizer, "scheduler": scheduler}
loader = DataLoader(rows, batch_size=4, sampler=DistributedSampler(rows))
step = max((int(name[5:]) for name in os.listdir() if name.startswith("step-")), default=0)
for name, part in parts.items() if step else ():
    part.load_state_dict(torch.load(f"step-{step}/{name}.pt"))
for epoch in range(step // len(loader), 4):
    loader.sampler.set_epoch(epoch)
    for index, batch in enumerate(loader):
        if index < step % len(loader):
            continue
        (model(batch) - batch).square().mean().backward()
        optimizer.step(), scheduler.step(), optimizer.zero_grad()
        step += 1
        if step % 4 == 0 and rank == 0:
            os.makedirs("partial", exist_ok=True)
            for name, part in parts.items():
                torch.save(part.state_dict(), f"partial/{name}.pt")
            os.rename("partial", f"step-{step}")
dist.destroy_process_group()
"""


def timed(command: list[str]) -> tuple[float, str]:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.py").write_text(JOB)
        start = time.perf_counter()
        done = subprocess.run(
            command, cwd=folder, env={**os.environ, "PATH": path}, capture_output=True, text=True, timeout=600
        )
        if done.returncode:
            raise SystemExit(done.stdout + done.stderr)
        return time.perf_counter() - start, done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    command, ratios = ["torchrun", "--standalone", "--nproc-per-node", "2", "train.py"], []
    timed(command)  # fills the file cache
    for _ in range(parser.parse_args().repeats):
        plain, _ = timed(command)
        whole, report = timed([sys.executable, "-m", "fsdplint", "rehearse", "--output-format", "json", "--", *command])
        ratios.append(whole / plain)
        runs = 1 + len(json.loads(report)["resumes"])
        print(f"plain {plain:.1f} s, rehearsal {whole:.1f} s in {runs} runs: {ratios[-1]:.1f} times", flush=True)
    print(f"median {statistics.median(ratios):.1f} times")


if __name__ == "__main__":
    main()
