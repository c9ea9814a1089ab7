"""Saves in every way that matters, rightly and wrongly."""

import argparse
import contextlib

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.filesystem import SerializationFormat
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.distributed.fsdp import StateDictType, fully_shard
from torch.nn.parallel import DistributedDataParallel as DDP

dist.init_process_group("gloo")
rank = dist.get_rank()


def build():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.Linear(8, 2))


def trained(model):
    optimizer = torch.optim.AdamW(model.parameters())
    model(torch.randn(4, 8)).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    return optimizer


def save_once(state, name):
    if rank == 0:
        torch.save(state, name)


model = fully_shard(build(), mesh=init_device_mesh("cpu", (2,)))
optimizer = trained(model)
save_once(model.state_dict(), "fsdp2-shard.pt")
save_once(optimizer.state_dict(), "fsdp2-optimizer-shard.pt")
torch.save(model.state_dict(), f"fsdp2-{rank}.pt")
for step in range(2):
    save_once(model.state_dict(), f"step{step}.pt")
weights, moments = get_state_dict(model, optimizer, options=StateDictOptions(full_state_dict=True))
save_once({"model": weights, "optimizer": moments}, "fsdp2-full.pt")
weights, moments = get_state_dict(model, optimizer)
state = {"model": weights, "optimizer": moments, "step": 3, "marked": torch.full((16,), 1234.5)}
dcp.save(state, checkpoint_id="dcp")
dcp.save({"model": weights}, checkpoint_id="dcp-no-collectives", use_collectives=False)
dcp.save({"model": weights}, checkpoint_id=f"scattered{rank}")
dcp.save({"args": argparse.Namespace(lr=1), "nested": {"net": build()}}, checkpoint_id="dcp-objects")
dcp.save(state, storage_writer=dcp.FileSystemWriter("dcp-safetensors", serialization_format=SerializationFormat.SAFETENSORS))
dcp.save({"w": torch.zeros(4, 2)}, checkpoint_id="dcp-4x2")
dcp.save({"w": torch.zeros(2, 4)}, checkpoint_id="dcp-2x4")
dcp.save(weights, storage_writer=dcp.HuggingFaceStorageWriter("hf-shards", save_distributed=True))
dcp.save(weights, storage_writer=dcp.HuggingFaceStorageWriter("hf-consolidated", save_distributed=True, enable_consolidation=True))
diverged = {name: weight.clone() for name, weight in weights.items()}
if rank == 1:
    diverged["2.weight"].to_local()[0, 3] = float("nan")
dcp.save({"model": diverged}, checkpoint_id="nan-dcp")
dcp.save({"model": diverged}, storage_writer=dcp.FileSystemWriter("nan-dcp-safetensors", serialization_format=SerializationFormat.SAFETENSORS))
dcp.save(diverged, storage_writer=dcp.HuggingFaceStorageWriter("nan-hf-shards", save_distributed=True))
torch.save(diverged, f"nan-{rank}.pt")
with contextlib.suppress(Exception):
    save_once({"model": model}, "failed.pt")

for original in (False, True):
    model = FSDP(build(), device_id=torch.device("cpu"), use_orig_params=original)
    optimizer = trained(model)
    name = "original" if original else "flat"
    save_once(model.module.state_dict(), f"{name}-inner.pt")
    save_once(dict(model.named_parameters()), f"{name}-parameters.pt")
    save_once({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, f"{name}-optimizer-shard.pt")
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, f"{name}-rank{rank}.pt")
    save_once({"model": model.state_dict(), "optimizer": FSDP.optim_state_dict(model, optimizer)}, f"{name}-full.pt")
save_once({"hyper_parameters": {"net": model.module}}, "hparams.pt")
with FSDP.summon_full_params(model):
    detached = {name: weight.detach() for name, weight in model.named_parameters()}
    save_once(model.module.state_dict(), "summoned.pt")
save_once(detached, "freed.pt")
with FSDP.state_dict_type(model, StateDictType.SHARDED_STATE_DICT):
    save_once(model.state_dict(), "fsdp1-shard.pt")
    torch.save(model.state_dict(), f"fsdp1-{rank}.pt")
    dcp.save({"model": model.state_dict()}, checkpoint_id="fsdp1-dcp")

model = DDP(build())
save_once(model.state_dict(), "ddp-prefix.pt")
save_once({"model": model.module.state_dict(), "optimizer": trained(model).state_dict()}, "ddp.pt")
save_once(torch.compile(build()).state_dict(), "compiled-prefix.pt")
dist.barrier()
dist.destroy_process_group()
