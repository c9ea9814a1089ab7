"""Training states drawn from a seed: a wrapper, a dtype, a kind of layer, an optimizer, a container and a value."""

import argparse
import collections
import dataclasses
import importlib
import random

import numpy as np
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.distributed.fsdp import ShardingStrategy, fully_shard
from torch.distributed.tensor import Replicate
from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel as DDP

from tests.ranks.devices import gather_float8_as_bytes
from tests.runtime.jobs import device, rank
from tests.runtime.training import mesh, seed

WIDTH = 96  # torchao quantizes moments from 4,096 elements, and gathers float8 only from equal shards


def named(path):
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(module), name)


def fsdp2(model, over):
    fully_shard(model[1], mesh=over)
    return fully_shard(model, mesh=over)


def hybrid(model):
    size = dist.get_world_size()
    replicas = 2 if size % 2 == 0 else size
    return fsdp2(model, mesh(replicas, size // replicas, names=("replicate", "shard")))


WRAPPERS = {
    "plain": lambda model: model,
    "ddp": DDP,
    "fsdp1": lambda model: FSDP(model, device_id=device()),
    "fsdp1-orig": lambda model: FSDP(model, device_id=device(), use_orig_params=True),
    "fsdp1-no-shard": lambda model: FSDP(
        model, device_id=device(), use_orig_params=True, sharding_strategy=ShardingStrategy.NO_SHARD
    ),
    "fsdp2": lambda model: fsdp2(model, mesh()),
    "hybrid": hybrid,
    "tensor-parallel": lambda model: parallelize_module(
        model, mesh(), {name: ColwiseParallel(output_layouts=Replicate()) for name in "013"}
    ),
}


class Tagged(nn.Parameter):
    pass


class Stamped(nn.Linear):
    def _save_to_state_dict(self, destination, prefix, keep_vars):
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination[f"{prefix}stamp"] = torch.ones(1)


def changed(change):
    def make(dtype):
        layers = nn.Sequential(nn.Linear(WIDTH, WIDTH, bias=False, dtype=dtype))
        change(layers)
        return layers[0]

    return make


def float8(layers):
    gather_float8_as_bytes()
    config = named("torchao.float8.Float8LinearConfig")(enable_fsdp_float8_all_gather=True, emulate=True)
    named("torchao.float8.convert_to_float8_training")(layers, config=config)


def quantized(config):
    return changed(lambda layers: named("torchao.quantization.quantize_")(layers, named(config)()))


def nf4(layers):
    layers[0].weight = nn.Parameter(named("torchao.quantization.to_nf4")(layers[0].weight.data, 64, 4), False)


LAYERS = {
    "linear": changed(lambda _: None),
    "subclass": changed(lambda layers: setattr(layers[0], "weight", Tagged(layers[0].weight.data))),
    "frozen": changed(lambda layers: layers.requires_grad_(False)),
    "weight-norm": changed(lambda layers: nn.utils.parametrizations.weight_norm(layers[0])),
    "spectral-norm": changed(lambda layers: nn.utils.parametrizations.spectral_norm(layers[0])),
    "sparse-buffer": changed(lambda layers: layers[0].register_buffer("graph", torch.randn(3, 3).to_sparse())),
    "unloadable": lambda dtype: Stamped(WIDTH, WIDTH, dtype=dtype),
    "float8": changed(float8),
    "int8": quantized("torchao.quantization.Int8WeightOnlyConfig"),
    "int8-training": quantized("torchao.prototype.quantized_training.int8.Int8WeightOnlyQuantizedTrainingConfig"),
    "nf4": changed(nf4),
    "bnb-4-bit": lambda dtype: named("bitsandbytes.nn.Linear4bit")(WIDTH, WIDTH, bias=False, quant_storage=dtype),
    "bnb-8-bit": lambda _: named("bitsandbytes.nn.Linear8bitLt")(WIDTH, WIDTH, bias=False, has_fp16_weights=False),
}
# Quantized shards are exact only where they are cut as they were. The others change in each rank's own forward.
NOT_RESIZED = {"int8", "int8-training", "nf4", "spectral-norm", "torchao-8-bit", "torchao-4-bit", "torchao-fp8"}

OPTIMIZERS = {
    "sgd": ("torch.optim.SGD", {"momentum": 0.9}),
    "adamw": ("torch.optim.AdamW", {"amsgrad": True, "eps": 1e-3}),
    "fused": ("torch.optim.Adam", {"fused": True, "eps": 1e-3}),
    "adafactor": ("torch.optim.Adafactor", {}),
    "adagrad": ("torch.optim.Adagrad", {"eps": 1e-3}),
    "nadam": ("torch.optim.NAdam", {"eps": 1e-3}),
    "asgd": ("torch.optim.ASGD", {"t0": 1}),
    "rprop": ("torch.optim.Rprop", {}),
    "zero": ("torch.distributed.optim.ZeroRedundancyOptimizer", {"optimizer_class": torch.optim.Adam, "eps": 1e-3}),
    "torchao-8-bit": ("torchao.optim.AdamW8bit", {}),
    "torchao-4-bit": ("torchao.optim.Adam4bit", {}),
    "torchao-fp8": ("torchao.optim.AdamWFp8", {}),
    "bnb-8-bit": ("bitsandbytes.optim.AdamW8bit", {}),
}


@dataclasses.dataclass
class Parts:
    model: object
    optimizer: object
    value: object


CONTAINERS = {
    "flat": (lambda *parts: dict(zip("mov", parts, strict=True)), lambda state: state["v"]),
    "list": (lambda *parts: {"all": list(parts)}, lambda state: state["all"][2]),
    "tuple": (lambda *parts: {"all": ({1: parts},)}, lambda state: state["all"][0][1][2]),
    "deque": (lambda *parts: {"all": collections.deque(parts)}, lambda state: state["all"][2]),
    "dataclass": (lambda *parts: {"all": Parts(*parts)}, lambda state: state["all"].value),
    "namespace": (lambda m, o, v: {"all": argparse.Namespace(o=o, v=v, m=m)}, lambda state: state["all"].v),
}

VALUES = {
    "number": lambda number: number / 3,
    "float8": lambda number: torch.full((3,), number / 8).to(torch.float8_e4m3fn),
    "uint16": lambda number: torch.tensor([number], dtype=torch.uint16),
    "complex": lambda number: torch.tensor([number * 1j]).conj(),
    "empty": lambda number: torch.ones(0, number),
    "expanded": lambda number: torch.tensor(number).expand(2, 3),
    "sparse": lambda number: (torch.eye(2) * number).to_sparse(),
    "array": lambda number: np.full((2, 2), number, dtype=">i2").T,
    "text": lambda number: ["\N{SNAKE}" * number, b"\0" * number, {number}],
    "function": lambda number: lambda: number,
}


@dataclasses.dataclass(frozen=True)
class Case:
    number: int
    wrapper: str
    dtype: str
    layer: str
    optimizer: str
    container: str
    value: str
    own_value: bool  # it differs by rank
    format: str
    detour: str | None  # the wrapper that loads and saves it again on another number of ranks, before it resumes


def _can_train(wrapper, layer, optimizer):
    """Leaves out the larger families that torch and these libraries cannot train. The test skips the rest."""
    dtensors = wrapper in ("fsdp2", "hybrid", "tensor-parallel")
    return not (
        (dtensors and (optimizer in ("bnb-8-bit", "zero") or layer.startswith("bnb") or layer == "int8"))
        or (wrapper.startswith("fsdp1") and layer in ("float8", "int8", "int8-training", "nf4", "bnb-8-bit"))
        or (wrapper == "fsdp1" and layer in ("frozen", "bnb-4-bit"))
        or (wrapper in ("ddp", "tensor-parallel") and layer in ("sparse-buffer", "int8", "int8-training"))
        or (wrapper in ("hybrid", "tensor-parallel") and layer in ("nf4", "int8-training"))
        or (dtensors and optimizer == "rprop")
        or (wrapper.startswith("fsdp1") and optimizer == "zero")
    )


def draw(number):
    chance = random.Random(number)
    layer = chance.choice([*LAYERS, *["linear"] * 3])
    optimizer = chance.choice(list(OPTIMIZERS))
    wrapper = chance.choice([each for each in WRAPPERS if _can_train(each, layer, optimizer)])
    narrow = optimizer.startswith(("torchao", "bnb")) or layer.startswith(("bnb", "int8"))
    dtype = "float32" if narrow else chance.choice(["float32", "bfloat16", "float16", "float64"])
    choices = [wrapper, dtype, layer, optimizer, chance.choice(list(CONTAINERS)), chance.choice(list(VALUES))]
    own_value = chance.random() < 0.4
    resized = not own_value and NOT_RESIZED.isdisjoint(choices) and wrapper not in ("plain", "tensor-parallel")
    detours = [each for each in ("ddp", "fsdp1-orig", "fsdp2") if _can_train(each, layer, optimizer)] or [None]
    detour = chance.choice(detours) if resized else None
    return Case(number, *choices, own_value, chance.choice(["sharded", "full"]), detour)


class Run:
    def __init__(self, case, start, wrapper=None):
        self.case, self.dtype = case, getattr(torch, case.dtype)
        seed(start)
        first, last = nn.Linear(5, WIDTH, dtype=self.dtype), nn.Linear(WIDTH, 61, dtype=self.dtype)
        model = nn.Sequential(first, LAYERS[case.layer](self.dtype), nn.Tanh(), last).to(device())
        self.model = WRAPPERS[wrapper or case.wrapper](model)
        kind, options = OPTIMIZERS[case.optimizer]
        self.optimizer = named(kind)(
            [each for each in self.model.parameters() if each.requires_grad], lr=0.01, **options
        )
        value = VALUES[case.value](start + 1 + rank() * case.own_value)
        self.state = CONTAINERS[case.container][0](self.model, self.optimizer, value)

    @property
    def value(self):
        value = CONTAINERS[self.case.container][1](self.state)
        return repr(value.to_dense().tolist() if isinstance(value, torch.Tensor) else value), type(value)

    def train(self, steps):
        """Every output of these steps, as bytes."""
        outputs = []
        for step in steps:
            seed(100 * step + rank() * (self.case.wrapper != "tensor-parallel"))
            output = self.model(torch.randn(16, 5).to(device(), self.dtype))
            output.float().square().mean().backward()
            self.optimizer.step()
            self.optimizer.zero_grad()
            assert output.isfinite().all()
            outputs.append(output.detach().cpu().contiguous().view(torch.uint8).tolist())
        return outputs
