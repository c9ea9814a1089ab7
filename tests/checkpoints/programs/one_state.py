"""Saves a state that does not depend on the world size, in every format."""

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Shard, distribute_tensor

from fsdplint.runtime import save

dist.init_process_group("gloo")
mesh = init_device_mesh("cpu", (dist.get_world_size(),))


def build():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(7, 9), nn.BatchNorm1d(9), nn.Linear(9, 3))  # some ranks get no row


def stepped(model):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5, momentum=0.5)
    for parameter in model.parameters():
        parameter.grad = parameter.detach().clone()
    optimizer.step()
    return optimizer


model = fully_shard(build(), mesh=mesh)
optimizer = stepped(model)
weights, moments = get_state_dict(model, optimizer)
dcp.save({"model": weights, "optimizer": moments, "step": 1, "empty": {}}, checkpoint_id="dcp")
dcp.save(weights, storage_writer=dcp.HuggingFaceStorageWriter("hf", save_distributed=True))
for name, format in (("guard", "sharded"), ("guard.pt", "full")):
    save({"model": model, "optimizer": optimizer, "step": 1, "empty": {}}, name, format=format)
    save({"model": model, "position": dist.get_rank()}, f"positions-{name}", format=format)
    save({"model": model, "position": 2 * dist.get_rank()}, f"other-positions-{name}", format=format)
weights, moments = get_state_dict(model, optimizer, options=StateDictOptions(full_state_dict=True))
plain = build()
numbered = stepped(plain).state_dict()
if dist.get_rank() == 0:
    torch.save({"model": weights, "optimizer": moments, "step": 1, "empty": {}}, "full.pt")
    torch.save({"model": plain.state_dict(), "optimizer": numbered, "step": 1, "empty": {}}, "plain.pt")

grid = torch.arange(35.0).reshape(5, 7)
dcp.save({"grid": distribute_tensor(grid, mesh, [Shard(0)])}, checkpoint_id="rows")
grid[4, 6] += 2
grid[0, 3] -= 1
dcp.save({"grid": distribute_tensor(grid, mesh, [Shard(1)])}, checkpoint_id="columns")
dist.destroy_process_group()
