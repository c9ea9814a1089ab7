"""A small model and its training loop, in plain torch."""

import os
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
from torch.distributed.device_mesh import init_device_mesh

CPU = torch.device("cpu")


def build_model(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 8))


def train(model, optimizer, scheduler=None, steps=3):
    for _ in range(steps):
        model(torch.ones(4, 8)).pow(2).mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        if scheduler is not None:
            scheduler.step()


def cpu_mesh():
    return init_device_mesh("cpu", (dist.get_world_size(),))


def full_weights(model):
    return get_model_state_dict(model, options=StateDictOptions(full_state_dict=True))


def straggle():
    """Let rank 0 get ahead, as it may on any cluster."""
    time.sleep(dist.get_rank() * float(os.environ.get("PAUSE", 1)))
