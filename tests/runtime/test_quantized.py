"""Weights and moments of torchao and bitsandbytes resume exactly, and keep their size."""

import warnings

import pytest
import torch
from torch import nn
from torch.distributed.fsdp import fully_shard

from fsdplint.runtime import CheckpointError, load, preflight, save
from tests.ranks.devices import gather_float8_as_bytes
from tests.runtime.jobs import device, on_ranks, rank, succeed
from tests.runtime.test_preflight import AppState
from tests.runtime.training import mesh, seed

pytest.importorskip("torchao")
bnb = pytest.importorskip("bitsandbytes")


def sharded(model):
    for layer in (*model, model):
        fully_shard(layer, mesh=mesh())
    return model


def build(kind, start):
    from torchao import float8, optim

    warnings.simplefilter("ignore")
    torch.compiler.set_stance("force_eager")
    seed(start)
    # On two ranks, the last layer's moments are quantized on the first and too few for that on the second.
    model = nn.Sequential(*(nn.Linear(128, size, bias=False) for size in (128, 128, 63))).to(device())
    if kind == "float8":
        gather_float8_as_bytes()
        config = float8.Float8LinearConfig(enable_fsdp_float8_all_gather=True, emulate=True)
        float8.convert_to_float8_training(model, config=config, module_filter_fn=lambda _, name: name != "2")
    optimizer = getattr(optim, kind, torch.optim.AdamW)(sharded(model).parameters(), lr=0.01)
    seed(start + rank())
    return {"model": model, "optimizer": optimizer}


def train(state, steps):
    from torchao.float8 import precompute_float8_dynamic_scale_for_fsdp

    losses = []
    for _ in range(steps):
        loss = state["model"](torch.randn(16, 128, device=device())).square().mean()
        loss.backward()
        state["optimizer"].step()
        state["optimizer"].zero_grad()
        precompute_float8_dynamic_scale_for_fsdp(state["model"])
        losses.append(loss.item())
    return losses


def classes(state):
    return [type(entry["exp_avg"].to_local()).__name__ for entry in state["optimizer"].state.values()]


@pytest.mark.parametrize("kind", ["float8", "AdamW8bit", "AdamW4bit", "AdamWFp8"])
@on_ranks()
def test_torchao_under_fsdp2(kind):
    for format, shape in (("sharded", dict), ("full", dict), ("sharded", lambda state: {"app": AppState(state)})):
        old, new = build(kind, 0), build(kind, 50)
        train(new, 1 if format == "full" else 0)
        train(old, 2)
        preflight(shape(old), ".", format)
        save(shape(old), format, format)
        expected = train(old, 3)
        load(shape(new), format)
        assert classes(new) == classes(old)
        assert train(new, 3) == expected


def moments(state):
    return [entry["exp_avg"].to_local().dequantize().cpu() for entry in state["optimizer"].state.values()]


def save_low_bit():
    train(state := build("AdamW8bit", 0), 2)
    save(state, "last")
    torch.save(moments(state), f"moments-{rank()}")


def resume_low_bit_alone():
    load(state := build("AdamW8bit", 50), "last")
    assert classes(state) == ["OptimState8bit"] * 2 + ["Tensor"]
    for loaded, *halves in zip(moments(state), torch.load("moments-0"), torch.load("moments-1"), strict=True):
        assert (loaded - torch.cat(halves)).abs().max() <= 0.02 * loaded.abs().max()


def test_low_bit_moments_are_quantized_anew_for_another_world_size(tmp_path):
    succeed(save_low_bit, tmp_path, ranks=2)
    succeed(resume_low_bit_alone, tmp_path, ranks=1)


def qlora(start, wrapper, nested):
    seed(start)
    # Packed into floats, as FSDP needs, some of the bytes read as NaN.
    options = {"quant_type": "nf4", "compress_statistics": nested, "quant_storage": torch.float32}
    model = nn.Sequential(bnb.nn.Linear4bit(64, 64, bias=False, **options), nn.Linear(64, 4)).to(device())
    model[0].weight.data.view(torch.uint8)[0] = 255
    assert model[0].weight.isnan().any()
    return {
        "plain": lambda: model,
        "ddp": lambda: nn.parallel.DistributedDataParallel(model),
        "fsdp1": lambda: torch.distributed.fsdp.FullyShardedDataParallel(
            model, device_id=device(), use_orig_params=True
        ),
    }[wrapper]()


@pytest.mark.parametrize("wrapper", ["plain", "ddp", "fsdp1"])
@on_ranks()
def test_a_4_bit_model_of_bitsandbytes(wrapper):
    warnings.simplefilter("ignore")
    x = torch.ones(2, 64, device=device())
    for format, nested in (("sharded", True), ("full", False)):
        old, new = qlora(0, wrapper, nested), qlora(1, wrapper, nested)
        preflight({"model": old}, ".", format)
        save({"model": old}, format, format)
        assert not torch.equal(old(x), new(x))
        load({"model": new}, format)
        assert torch.equal(old(x), new(x))


@on_ranks()
def test_low_bit_moments_under_fsdp1_are_refused_before_the_first_step():
    from torchao.optim import AdamW8bit

    model = torch.distributed.fsdp.FullyShardedDataParallel(nn.Linear(128, 128), device_id=device())
    for kind in (AdamW8bit, bnb.optim.AdamW8bit):
        with pytest.raises(CheckpointError, match="kept in blocks"):
            preflight({"model": model, "optimizer": kind(model.parameters())}, ".")
