"""An FSDP2 trainer for GPUs, with background saves. It resumes exactly, but for the faults that `--plant` names."""

import argparse
import copy
import os
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import (
    StateDictOptions,
    get_model_state_dict,
    get_optimizer_state_dict,
    set_model_state_dict,
    set_optimizer_state_dict,
)
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

parser = argparse.ArgumentParser()
parser.add_argument("--plant", type=lambda text: text.split(","), default=[])
parser.add_argument("--once", action="store_true", help="save only once")
args = parser.parse_args()


class Trainer:
    def __init__(self):
        self.rank = int(os.environ["RANK"])
        torch.cuda.set_device(self.rank)
        dist.init_process_group("cpu:gloo,cuda:nccl", device_id=torch.device("cuda", self.rank))
        self.saving = dist.new_group(backend="gloo")
        mesh = dist.init_device_mesh("cuda", (dist.get_world_size(),))
        torch.manual_seed(0)
        with torch.device("cuda"):
            self.model = nn.Sequential(nn.Embedding(32, 8), nn.Linear(8, 8), nn.Dropout(0.2), nn.Linear(8, 32))
        self.ema = copy.deepcopy(self.model).requires_grad_(False)
        for module in (self.model[1], self.model, self.ema[1], self.ema):
            fully_shard(module, mesh=mesh, mp_policy=MixedPrecisionPolicy(torch.bfloat16, torch.float32))
        self.optimizer = torch.optim.AdamW(self.model.parameters(), 1e-2)
        self.scheduler = torch.optim.lr_scheduler.LambdaLR(self.optimizer, lambda step: (step + 1) / 20)
        self.scaler = torch.amp.GradScaler(init_scale=4, growth_interval=2)
        self.data = torch.Generator().manual_seed(self.rank)
        self.step, self.pending = 0, None
        torch.manual_seed(1 + self.rank)

    def state(self, with_optimizer=True):
        return {
            "model": get_model_state_dict(self.model),
            "ema": get_model_state_dict(self.ema),
            "optimizer": get_optimizer_state_dict(self.model, self.optimizer) if with_optimizer else {},
            "scheduler": self.scheduler.state_dict(),
            "scaler": self.scaler.state_dict(),
            "step": self.step,
            f"rank{self.rank}": {"data": self.data.get_state(), "gpu": torch.cuda.get_rng_state()},
        }

    def save(self):
        if "hang" in args.plant and self.rank == 0:
            whole = get_model_state_dict(self.model, options=StateDictOptions(full_state_dict=True))
            torch.save(whole, "export.pt")
        if self.pending:
            self.pending.result()
        self.pending = dcp.async_save(self.state(), checkpoint_id=f"run/step-{self.step}", process_group=self.saving)

    def resume(self):
        found = Path("run").glob("step-*")
        whole = [path for path in found if "interrupted-save" in args.plant or (path / ".metadata").exists()]
        if not whole:
            return
        state = self.state(with_optimizer="optimizer" not in args.plant)
        if "crash" in args.plant:
            state["tokens"] = 0
        dcp.load(state, checkpoint_id=max(whole, key=lambda path: int(path.name[5:])))
        own, self.step = state[f"rank{self.rank}"], state["step"]
        restore = {
            "weights": lambda: set_model_state_dict(self.model, state["model"]),
            "module": lambda: set_model_state_dict(self.ema, state["ema"]),
            "optimizer": lambda: set_optimizer_state_dict(self.model, self.optimizer, state["optimizer"]),
            "schedule": lambda: self.scheduler.load_state_dict(state["scheduler"]),
            "scaler": lambda: self.scaler.load_state_dict(state["scaler"]),
            "rng": lambda: torch.cuda.set_rng_state(own["gpu"]),
        }
        for name, action in restore.items():
            if name not in args.plant:
                action()
        if "data" not in args.plant or self.rank == 0:
            self.data.set_state(own["data"])

    def train(self):
        while self.step < 12:
            tokens = torch.randint(32, (4, 9), generator=self.data).pin_memory().to(self.rank, non_blocking=True)
            logits = self.model(tokens[:, :-1]).float()
            self.scaler.scale(nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())).backward()
            self.scaler.step(self.optimizer)
            self.scaler.update()
            self.scheduler.step()
            self.optimizer.zero_grad()
            with torch.no_grad():
                self.ema.reshard()
                for average, parameter in zip(self.ema.parameters(), self.model.parameters()):
                    average.lerp_(parameter, 0.1)
                self.step += 1
                if self.step == 3 or (self.step % 3 == 0 and not args.once):
                    self.save()
                    self.ema.eval()(tokens)  # it leaves the root's weights gathered, in the unbroken run only
        self.pending and self.pending.result()


def main():
    trainer = Trainer()
    # DCP loads in place, so what is to be lost has to be put back.
    lost = (module for name, module in (("weights", trainer.model), ("module", trainer.ema)) if name in args.plant)
    kept = [(parameter, parameter.detach().clone()) for module in lost for parameter in module.parameters()]
    trainer.resume()
    with torch.no_grad():
        for parameter, value in kept:
            parameter.copy_(value)
    trainer.train()
    dist.destroy_process_group()


main()
