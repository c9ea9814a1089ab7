"""Fabric's, Lightning's and Accelerate's wrappers. Only the ranks import those libraries."""

import argparse
import functools
import os
import warnings
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.distributed.fsdp.wrap import ModuleWrapPolicy, size_based_auto_wrap_policy
from torch.utils.data import DataLoader

from fsdplint.runtime import CheckpointError, CheckpointWarning, check, load, preflight, sanitize, save
from tests.runtime.jobs import lightning_devices, on_ranks, rank
from tests.runtime.training import Block, Net, assert_same, build, fsdp2, local, seed, train


def resumes(prepare, backward=torch.Tensor.backward):
    def make(start):
        state = prepare(build(start=start))
        seed(start + rank())
        return state

    def held(state):
        # The wrappers' own `state_dict` would gather.
        return local({**state, "optimizer": state["optimizer"].optimizer})

    first = make(0)
    assert preflight(first, ".") == []
    train(first, 2, backward)
    for format in ("sharded", "full"):
        save(first, format, format=format)
    expected = held(train(first, 2, backward))
    for format in ("sharded", "full"):
        fresh = make(50)
        load(fresh, format)
        assert_same(held(train(fresh, 2, backward)), expected)
    assert sanitize(first)["model"].keys() == Net().state_dict().keys()
    return first


@pytest.mark.parametrize("kind", ["ddp", "fsdp1", "fsdp2"])
@on_ranks(family="lightning")
def test_fabric(kind):
    from lightning import Fabric
    from lightning.fabric.strategies import DDPStrategy, FSDPStrategy, ModelParallelStrategy

    strategy = {
        "ddp": lambda: DDPStrategy(find_unused_parameters=True),
        "fsdp1": lambda: FSDPStrategy(auto_wrap_policy={Block}, activation_checkpointing_policy={nn.Linear}),
        "fsdp2": lambda: ModelParallelStrategy(lambda model, mesh: fsdp2(model, mesh["data_parallel"]), 2, 1),
    }[kind]()
    fabric = Fabric(strategy=strategy, **lightning_devices())
    fabric.launch()

    def prepare(state):
        model = fabric.setup_module(state["model"])
        optimizer = fabric.setup_optimizers(torch.optim.AdamW(model.parameters()))
        scheduler = torch.optim.lr_scheduler.CyclicLR(optimizer, 0.01, 0.1, step_size_up=3)
        return {**state, "model": model, "optimizer": optimizer, "scheduler": scheduler}

    state = resumes(prepare, fabric.backward)
    assert check(state, sink="fabric") == []
    assert [each.code for each in check({"scheduler": state["scheduler"]})] == ["FSDP103"]


@pytest.mark.parametrize("version", [0, 1, 2])
@on_ranks(family="accelerate")
def test_accelerate(version):
    from accelerate import Accelerator, DistributedDataParallelKwargs, FullyShardedDataParallelPlugin

    if version:
        os.environ["ACCELERATE_USE_FSDP"] = "true"
        policy = {"auto_wrap_policy": "transformer_based_wrap", "transformer_cls_names_to_wrap": ["Block"]}
        options = {"use_orig_params": True, "auto_wrap_policy": ModuleWrapPolicy({Block})} if version == 1 else policy
        accelerator = Accelerator(fsdp_plugin=FullyShardedDataParallelPlugin(fsdp_version=version, **options))
    else:
        accelerator = Accelerator(kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)])

    def prepare(state):
        state["model"].to(memory_format=torch.contiguous_format)
        names = ("model", "optimizer", "scheduler")
        return {**state, **dict(zip(names, accelerator.prepare(*(state[name] for name in names)), strict=True))}

    resumes(prepare)


def regressor(lightning):
    class Regressor(lightning.LightningModule):
        def __init__(self, net, options):
            super().__init__()
            self.save_hyperparameters()
            self.net = net

        def training_step(self, batch, index):
            return self.net(batch).square().mean()

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), lr=0.05)

    net = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 2))
    return Regressor(net, {"args": argparse.Namespace(out=Path("runs")), "parts": {"first": net[0], "depth": 2}})


def trainer(lightning, epochs, format, **options):
    from fsdplint.runtime import GuardCallback

    policy = functools.partial(size_based_auto_wrap_policy, min_num_params=50)
    strategy = lightning.strategies.FSDPStrategy(auto_wrap_policy=policy, state_dict_type=format)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    callbacks = [GuardCallback()]
    return lightning.Trainer(
        strategy=strategy, max_epochs=epochs, callbacks=callbacks, **lightning_devices(), **quiet, **options
    )


@pytest.mark.parametrize(("package", "format"), [("lightning.pytorch", "sharded"), ("pytorch_lightning", "full")])
@on_ranks(family="lightning")
def test_the_callback_lets_a_module_in_the_hyperparameters_save_and_resume(package, format):
    lightning = __import__(package, fromlist=["Trainer"])
    data, model = DataLoader(torch.randn(16, 8), batch_size=4), regressor(lightning)
    first = trainer(lightning, 1, format)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        first.fit(model, data)
        first.save_checkpoint("final.ckpt")
    said = [str(each.message) for each in caught if each.category is CheckpointWarning]
    if rank() == 0:
        removed, converted = said
        assert (
            "Taken out of the saved hyperparameters" in removed and 'checkpoint["hyper_parameters"]["net"]' in removed
        )
        assert '["options"]["parts"]["first"]' in removed and "argparse.Namespace" in converted
    stored = torch.load("final.ckpt/meta.pt" if format == "sharded" else "final.ckpt", weights_only=True)
    assert "as they were: options;" in stored["hyper_parameters"].pop("_instantiator")
    assert stored["hyper_parameters"] == {"options": {"args": {"out": "runs"}, "parts": {"depth": 2}}}
    assert model.hparams.net is model.net and "first" in model.hparams.options["parts"]
    assert len(os.listdir("checkpoints")) == 1
    second = trainer(lightning, 2, format)
    second.fit(regressor(lightning), data, ckpt_path="final.ckpt")
    assert second.global_step == 4


@on_ranks(family="lightning")
def test_the_callback_stops_a_fit_whose_checkpoints_would_go_astray():
    import lightning.pytorch as lightning

    fitting = trainer(lightning, 1, "full", default_root_dir="memory://bucket/runs")
    with pytest.raises(CheckpointError, match="FSDP603"):
        fitting.fit(regressor(lightning), DataLoader(torch.randn(16, 8), batch_size=4))
    assert fitting.global_step == 0 and os.listdir() == []
