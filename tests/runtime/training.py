"""A small training run with the features that break checkpoints, under every wrapper."""

import functools
import random

import numpy as np
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import apply_activation_checkpointing
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.distributed.fsdp import MixedPrecision, ShardingStrategy, fully_shard
from torch.distributed.fsdp.wrap import ModuleWrapPolicy
from torch.nn.parallel import DistributedDataParallel as DDP

from tests.runtime.jobs import device, rank


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.Linear(6, 7)
        self.norm = nn.BatchNorm1d(7)  # its statistics differ by rank
        self.mix = nn.Conv2d(7, 6, (1, 3), padding=(0, 1))
        self.drop = nn.Dropout(0.3)

    def forward(self, x):
        hidden = self.norm(self.up(x).transpose(1, 2)).tanh()
        return x + self.drop(self.mix(hidden.unsqueeze(2)).squeeze(2).transpose(1, 2))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(1))
        self.unused = nn.Parameter(torch.randn(3))
        self.embed = nn.Embedding(11, 6)
        self.layers = nn.Sequential(Block(), Block())
        self.head = nn.Linear(6, 11)
        self.head.weight = self.embed.weight
        self.layers[1].to(memory_format=torch.channels_last)
        self.calls = 0

    def forward(self, tokens):
        self.calls += 1
        return self.head(self.layers(self.embed(tokens))) * self.scale

    def get_extra_state(self):
        return {"calls": self.calls}

    def set_extra_state(self, state):
        self.calls = state["calls"]


def fsdp1(model, **options):
    return FSDP(model, device_id=device(), **{"auto_wrap_policy": ModuleWrapPolicy({Block}), **options})


@functools.cache
def mesh(*shape, names=None):
    return init_device_mesh(device().type, shape or (dist.get_world_size(),), mesh_dim_names=names)


def fsdp2(model, over=None, **options):
    for block in model.layers:
        fully_shard(block.to(memory_format=torch.contiguous_format), mesh=over or mesh())
    return fully_shard(model, mesh=over or mesh(), **options)


def checkpointed(model):
    apply_activation_checkpointing(model, check_fn=lambda module: isinstance(module, Block))
    return model


def compiled(model):
    """The wrapper is real. Tracing is off, since it takes longer than all the tests together."""
    torch.compiler.set_stance("force_eager")
    return torch.compile(model, backend="eager")


def compiled_blocks(model):
    model.layers = nn.Sequential(*map(compiled, model.layers))
    return model


def hybrid_mesh():
    return mesh(2, 2, names=("replicate", "shard"))


HALF = MixedPrecision(param_dtype=torch.bfloat16, buffer_dtype=torch.bfloat16, _module_classes_to_ignore=())
WRAPPERS = {
    "plain": lambda model: model,
    "ddp": lambda model: DDP(model, find_unused_parameters=True),
    "fsdp1": fsdp1,
    "fsdp1-orig": lambda model: fsdp1(model, use_orig_params=True),
    "fsdp2": fsdp2,
    "fsdp1-one-unit": lambda model: fsdp1(model, auto_wrap_policy=None),
    "fsdp1-grad-op": lambda m: fsdp1(m, use_orig_params=True, sharding_strategy=ShardingStrategy.SHARD_GRAD_OP),
    "fsdp1-no-shard": lambda m: fsdp1(m, use_orig_params=True, sharding_strategy=ShardingStrategy.NO_SHARD),
    "fsdp1-mixed": lambda model: fsdp1(model, use_orig_params=True, mixed_precision=HALF),
    "fsdp1-checkpointed-first": lambda model: fsdp1(checkpointed(model)),
    "fsdp1-checkpointed-after": lambda model: checkpointed(fsdp1(model, use_orig_params=True)),
    "fsdp1-compiled": lambda model: compiled(fsdp1(model)),
    "fsdp2-checkpointed-compiled": lambda model: compiled(fsdp2(checkpointed(model))),
    "ddp-compiled": lambda model: compiled(DDP(compiled_blocks(model), find_unused_parameters=True)),
    "fsdp2-2d": lambda model: fsdp2(model, hybrid_mesh()),
    "fsdp1-2d": lambda m: fsdp1(m, device_mesh=hybrid_mesh(), sharding_strategy=ShardingStrategy.HYBRID_SHARD),
}


def seed(number):
    torch.manual_seed(number)
    random.seed(number)
    np.random.seed(number)


def build(wrapper="plain", start=0):
    seed(start)
    model = WRAPPERS[wrapper](Net().to(device()))
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.05)
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [1, 3], 0.5)
    seed(start + 1 + rank())
    return {"model": model, "optimizer": optimizer, "scheduler": scheduler, "step": 0, "losses": {}, "log": []}


def batch():
    return torch.randint(11, (4, 5), device=device())


def train(state, steps, backward=torch.Tensor.backward):
    for _ in range(steps):
        loss = state["model"](batch()).float().square().mean() * (1 + random.random() + np.random.rand())
        backward(loss)
        state["optimizer"].step()
        state["optimizer"].zero_grad()
        state["scheduler"].step()
        state["step"] += 1
        state["losses"][state["step"]] = loss.item()
        state["log"].append({"loss": loss.detach().cpu()})
    return state


def local(value):
    """A copy of what this rank holds, taken without the guard."""
    if isinstance(value, nn.Module):
        return local([*value.parameters(), *value.buffers()])
    if hasattr(value, "state_dict"):
        return local(value.state_dict())
    if isinstance(value, torch.Tensor):
        return (value.to_local() if hasattr(value, "to_local") else value).detach().cpu().clone()
    if isinstance(value, dict):
        return {key: local(child) for key, child in value.items()}
    return [local(child) for child in value] if isinstance(value, list | tuple) else value


def assert_same(one, other, path="state"):
    assert type(one) is type(other), f"{path}: {type(one)} and {type(other)}"
    if isinstance(one, torch.Tensor):
        assert one.dtype == other.dtype and torch.equal(one.cpu(), other.cpu()), f"{path}: {one} and {other}"
    elif isinstance(one, dict):
        assert one.keys() == other.keys(), f"{path}: {list(one)} and {list(other)}"
        for key in one:
            assert_same(one[key], other[key], f"{path}[{key!r}]")
    elif isinstance(one, list | tuple):
        assert len(one) == len(other), path
        for index, pair in enumerate(zip(one, other, strict=True)):
            assert_same(*pair, f"{path}[{index}]")
    else:
        assert one == other, f"{path}: {one!r} and {other!r}"
