"""A trainer for one GPU. It resumes exactly, but for what `--plant` names."""

import argparse
import copy
import glob
import os
import random
import threading
import time

import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--plant", type=lambda text: text.split(","), default=[])
parser.add_argument("--out", default="out")
parser.add_argument("--every", type=int, default=3)
parser.add_argument("--steps", type=int, default=8)
parser.add_argument("--resume")
args = parser.parse_args()
plant = args.plant


class Calibrated(nn.Linear):
    ready = "flag" not in plant

    def __init__(self):
        super().__init__(4, 4)
        self.ready = self.ready

    def forward(self, inputs):
        if not self.ready:
            self.bias.data.copy_(-inputs.mean(0))
            self.ready = True
        return super().forward(inputs)


if "unseeded" not in plant:
    torch.manual_seed(0)
rows = torch.randn(100, 8, 4)
torch.manual_seed(0)
generator, critic = nn.Sequential(Calibrated(), nn.Dropout(0.2)).cuda(), nn.Linear(4, 1).cuda()
parts = {
    "generator": generator,
    "critic": critic,
    "for_generator": torch.optim.Adam(generator.parameters(), 0.0 if "still" in plant else 0.01),
    "for_critic": torch.optim.Adam(critic.parameters(), 0.0 if "still" in plant else 0.01),
}
for_generator, for_critic = parts["for_generator"], parts["for_critic"]
average = [parameter.detach().clone() for parameter in (*generator.parameters(), *critic.parameters())]
step, baseline = 0, 0.0


def write(state, path):
    time.sleep(1 if "thread" in plant else 0)
    if "prune-first" in plant:
        for old in glob.glob(f"{glob.escape(args.out)}/*.pt"):
            os.remove(old)
    if "two-files" in plant:
        torch.save(state.pop("for_critic"), f"{args.out}/critic.tmp")
        os.replace(f"{args.out}/critic.tmp", f"{args.out}/critic.optimizer")
    torch.save(state, f"{args.out}/saving.tmp")
    os.replace(f"{args.out}/saving.tmp", path)


def save():
    os.makedirs(args.out, exist_ok=True)
    state = {name: part.state_dict() for name, part in parts.items()}
    if "half" in plant:
        state["critic"] = {key: value.half() for key, value in state["critic"].items()}
        state["generator"] = {key: value.half() for key, value in state["generator"].items()}
    state |= {"step": step, "gpu": torch.cuda.get_rng_state(), "average": average, "baseline": baseline}
    state |= {"loader": (row for row in rows)} if "unpicklable" in plant else {}
    path = f"{args.out}/step-{step + 6 if 'text-order' in plant else step}.pt"
    if "thread" in plant:
        threading.Thread(target=write, args=(copy.deepcopy(state), path)).start()
    else:
        write(state, path)


found = glob.glob(f"{glob.escape(args.out)}/step-*.pt")
latest = max(found, key=None if "text-order" in plant else lambda path: int(path.rpartition("-")[2][:-3]), default=None)
if args.resume and "folder" in plant:
    args.resume = f"{args.resume}/{max(os.listdir(args.resume))}"
if path := args.resume or (latest if "manual" not in plant else None):
    state = torch.load(path)
    if "two-files" in plant:
        state["for_critic"] = torch.load(f"{args.out}/critic.optimizer")
    for name, part in parts.items():
        if name not in plant:
            part.load_state_dict(state[name])
    step = state["step"]
    torch.cuda.set_rng_state(state["gpu"] if "noise-lost" not in plant else torch.cuda.get_rng_state())
    average = average if "average" in plant else state["average"]
    if "half-average" in plant:
        average[:] = [mean.half().float() for mean in average]
    baseline = baseline if "baseline" in plant else state["baseline"]

if "warm-up" in plant:
    critic(rows[0].cuda()).sum().backward()
    critic.zero_grad()
if path and "eval" in plant:
    generator.eval()
first = step

while step < args.steps:
    real = rows[step % 100].cuda() + (random.SystemRandom().random() if "entropy" in plant else 0)
    fake = generator(torch.randn(8, 4, device="cuda"))
    for_critic.zero_grad()
    (critic(real) - critic(fake.detach())).square().mean().backward()
    for_critic.step()
    for_generator.zero_grad()
    score = critic(generator(torch.randn(8, 4, device="cuda"))).mean()
    (score - baseline).square().backward()
    for_generator.step()
    baseline = 0.5 * baseline + 0.5 * score.item() + 0.1
    for mean, parameter in zip(average, (*generator.parameters(), *critic.parameters())):
        mean.lerp_(parameter.detach(), 1 / (2 + step - first * ("decay" in plant)))
    step += 1
    if step % args.every == 0:
        save()
