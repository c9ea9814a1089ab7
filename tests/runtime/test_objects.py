"""Objects of the user's own, in the shapes that real trainers give them. `preflight` comes first, as in the docs."""

import argparse
import collections
import copy
import dataclasses
import gc
import logging
import os
import random
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_optimizer_state_dict, set_optimizer_state_dict
from torch.distributed.fsdp import fully_shard
from torch.utils.data import DistributedSampler

from fsdplint.runtime import CheckpointError, CheckpointWarning, load, preflight, save
from tests.runtime.jobs import device, on_ranks, rank
from tests.runtime.training import assert_same, local, mesh

FLAT = StateDictOptions(flatten_optimizer_state_dict=True)


class Holder:
    def __init__(self, **values):
        vars(self).update(values)

    def state_dict(self):
        return dict(vars(self))

    def load_state_dict(self, state):
        vars(self).update(state)


class Trainer(Holder):
    def state_dict(self):
        return {name: each.state_dict() for name, each in vars(self).items()}

    def load_state_dict(self, state):
        for name, each in vars(self).items():
            each.load_state_dict(state[name])


class Lookahead(torch.optim.Optimizer):
    def __init__(self, base):
        super().__init__(base.param_groups, base.defaults)
        self.base, self.param_groups = base, base.param_groups

    def step(self):
        self.base.step()

    def state_dict(self):
        return {"base": self.base.state_dict()}

    def load_state_dict(self, state):
        self.base.load_state_dict(state["base"])
        self.param_groups = self.base.param_groups


class Optimizers(torch.optim.Optimizer):
    """A container that goes through torch's getter, which steps an optimizer that has no state."""

    def __init__(self, model, optimizer):
        super().__init__(model.parameters(), {})
        self.model, self.optimizers = model, [optimizer]

    def step(self):
        self.optimizers[0].step()

    def state_dict(self):
        return get_optimizer_state_dict(self.model, self.optimizers[0], options=FLAT)

    def load_state_dict(self, state):
        set_optimizer_state_dict(self.model, self.optimizers[0], state, options=FLAT)


def job(shape):
    """A state, its innermost optimizer, and a function that trains and returns the weights."""
    torch.manual_seed(0)
    model = fully_shard(nn.Linear(4, 4).to(device()), mesh=mesh())
    inner = torch.optim.AdamW(model.parameters(), 0.1)
    outer = Lookahead(inner) if shape == "wrapper" else Optimizers(model, inner) if shape == "container" else inner
    scheduler = torch.optim.lr_scheduler.StepLR(outer if shape == "wrapper" else inner, 1, 0.5)
    state = {"model": model, "optimizer": outer, "scheduler": scheduler}

    def train():
        for _ in range(3):
            model(torch.arange(4.0, device=device())).square().sum().backward()
            outer.step()
            scheduler.step()
            inner.zero_grad()
        return local(model)

    return {"trainer": Trainer(**state)} if shape == "trainer" else state, inner, train


@on_ranks()
def test_an_optimizer_inside_another_object():
    for shape in ("wrapper", "container", "trainer"):
        train = job(shape)[2]
        first, second = train(), train()
        for format in ("sharded", "full"):
            state, inner, train = job(shape)
            preflight(state, ".", format=format)
            assert not inner.state
            assert_same(train(), first)
            save(state, shape + format, format=format)
            state, _, train = job(shape)
            preflight(state, ".", format=format)
            load(state, shape + format)
            assert_same(train(), second)


@on_ranks()
def test_a_refused_load_leaves_the_optimizer_unstepped():
    state, _, train = job("container")
    train()
    save({**state, "head": nn.Linear(2, 2)}, "last")
    state, inner, _ = job("container")
    with pytest.raises(CheckpointError, match="its shape is"):
        load({**state, "head": nn.Linear(2, 3)}, "last")
    assert not inner.state


class Log(Holder):
    def load_state_dict(self, state):
        if rank() == 0:
            try:
                os.truncate("log.csv", state["size"])
            except Exception:
                os.remove("log.csv")
        dist.barrier()


class Streamed(Holder):
    def load_state_dict(self, state):
        try:
            logging.getLogger("metrics").handlers[0].stream.truncate(state["size"])
        except:  # noqa: E722
            open("log.csv", "w").close()


class Rewritten(Holder):
    def load_state_dict(self, state):
        if self.writes:
            torch.save(state, "log.csv") if state["size"] else open("log.csv", "w").close()


@on_ranks()
def test_preflight_lets_no_loader_touch_a_file():
    if rank() == 0:
        with open("log.csv", "w") as file:
            file.write("0\n1\n")
    dist.barrier()
    logging.getLogger("metrics").addHandler(logging.FileHandler("log.csv"))
    preflight(
        {
            "log": Log(size=0),
            "stream": Streamed(size=0),
            "others": [Rewritten(size=size, writes=rank() == 0) for size in (0, 1)],
        },
        ".",
    )
    with open("log.csv") as file:
        assert file.read() == "0\n1\n"


@pytest.fixture(params=["sharded", "full"])
def resume(request, tmp_path):
    def run(saved, live):
        save(saved, tmp_path / "last", format=request.param)
        preflight(live, tmp_path)
        with warnings.catch_warnings():
            warnings.simplefilter("error", CheckpointWarning)
            load(live, tmp_path / "last")
        return live

    return run


def test_a_value_that_is_held_twice_loads_as_one(resume):
    def state():
        model, epochs = nn.Linear(2, 2), [[1]]
        groups = [{"params": [model.weight]}, {"params": [model.bias]}]
        optimizer = torch.optim.AdamW(groups, lr=torch.tensor(0.1))
        return {"model": model, "optimizer": optimizer, "history": Holder(all=epochs, now=epochs[0], other=[1])}

    loaded = resume(state(), state())
    first, second = loaded["optimizer"].param_groups
    history = loaded["history"]
    assert first["lr"] is second["lr"] and history.now is history.all[0] and history.now is not history.other


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_module_inside_an_object_keeps_its_versions(resume):
    old, new = (Trainer(observer=torch.ao.quantization.MinMaxObserver(eps=2**-12)) for _ in range(2))
    assert resume({"trainer": old}, {"trainer": new})["trainer"].observer.eps == 2**-12


def test_a_loader_sees_the_restored_weights(resume):
    class Master(Holder):
        def load_state_dict(self, _):
            self.weight = model.weight.detach().clone()

    old, model = nn.Linear(2, 2), nn.Linear(2, 2)
    loaded = resume({"master": Master(), "model": old}, {"master": Master(), "model": model})
    assert torch.equal(loaded["master"].weight, old.weight)


def test_objects_that_are_made_at_their_first_use(resume):
    def meters(**made):
        return collections.defaultdict(Holder, made)

    def draws(generators):
        return [torch.rand(1, generator=generators[0]).item(), *(each.random() for each in generators[1:])]

    made = [torch.Generator().manual_seed(1), random.Random(2), np.random.RandomState(3), np.random.default_rng(4)]
    saved = {"meters": meters(loss=Holder(count=4)), "data": Holder(meters=meters(a=Holder(count=5)), generators=made)}
    loaded = resume(saved, {"meters": meters(), "data": Holder(meters=meters(), generators=None)})
    assert (loaded["meters"]["loss"].count, loaded["data"].meters["a"].count) == (4, 5)
    assert draws(loaded["data"].generators) == draws(made)


def test_numpys_generator_spawns_new_children(resume):
    old = np.random.default_rng(1)
    old.spawn(2)
    new = resume({"generator": old}, {"generator": np.random.default_rng(1)})["generator"]
    assert new.spawn(1)[0].random() == old.spawn(1)[0].random()


@pytest.mark.parametrize(
    ("saved", "live", "words"),
    [
        ({"web": 0.5}, {"web": 0.5, "books": 0.2}, r'left as they were: state\["x"\]\["books"\]'),
        (nn.Linear(2, 2), None, r'Loaded as plain data.*state\["x"\]'),
        ([Holder()], [], r'Loaded as plain data.*state\["x"\]\[0\]'),
    ],
)
def test_what_may_differ_from_the_saved_job_is_named(resume, saved, live, words):
    with pytest.raises(CheckpointWarning, match=words):
        resume({"x": saved}, {"x": copy.copy(live)})


def test_a_model_with_persistent_metrics(resume):
    torchmetrics = pytest.importorskip("torchmetrics")

    def model():
        made = nn.Sequential(nn.Linear(2, 2), torchmetrics.MinMetric(), torchmetrics.CatMetric())
        for metric in made[1:]:
            metric.persistent(True)
        return made

    old = model()
    for metric in old[1:]:
        metric.update(torch.tensor([3.0, 4.0]))
    new = resume({"model": old}, {"model": model()})["model"]
    assert (new[1].min_value, new[2].value[0].tolist()) == (3, [3, 4])


@pytest.mark.parametrize("value", [{1}, np.ones(2), argparse.Namespace(lr=1)])
def test_other_values_that_are_held_twice(resume, value):
    loaded = resume({"x": Holder(one=value, other=value)}, {"x": Holder()})["x"]
    assert loaded.one is loaded.other and repr(loaded.one) == repr(value)


def test_an_optimizer_in_a_slot_or_a_closure_is_not_stepped(tmp_path):
    model = nn.Linear(2, 2)
    optimizers = [torch.optim.Adam(model.parameters()) for _ in range(2)]

    @dataclasses.dataclass(slots=True)
    class App:
        optimizer: torch.optim.Optimizer

        def state_dict(self):
            return [get_optimizer_state_dict(model, each) for each in (self.optimizer, optimizers[1])]

        def load_state_dict(self, state):
            model.bias.data += 1

    before = local(model)
    preflight({"app": App(optimizers[0])}, tmp_path)
    assert not any(each.state for each in optimizers)
    gc.freeze()
    try:
        preflight({"app": App(optimizers[0]), "other": optimizers[1]}, tmp_path)
    finally:
        gc.unfreeze()
    assert not any(each.state for each in optimizers)
    assert_same(local(model), before)


def test_loaders_see_the_optimizer_as_they_would_after_torchs_own_load(resume):
    class Indexed(torch.optim.Adam):
        def load_state_dict(self, state):
            self.seen = list(state["state"]), state["param_groups"][0]["params"]
            super().load_state_dict(state)

    class Rates:
        def __init__(self, optimizer):
            self.optimizer = optimizer

        def state_dict(self):
            return {}

        def load_state_dict(self, _):
            self.groups = self.optimizer.param_groups

    def state():
        optimizer = Indexed((model := nn.Linear(2, 2)).parameters())
        return {"rates": Rates(optimizer), "model": model, "optimizer": optimizer}

    (old := state())["model"](torch.ones(2)).sum().backward()
    old["optimizer"].step()
    new = resume(old, state())
    assert new["rates"].groups is new["optimizer"].param_groups and new["optimizer"].seen == ([0, 1], [0, 1])


def test_a_failed_load_is_undone_without_running_a_loader_again(tmp_path):
    class Log(Holder):
        def load_state_dict(self, state):
            os.truncate(tmp_path / "log.csv", state["size"])
            self.size, self.resumed = state["size"], True
            self.rows.extend(state["rows"])
            self.mean.copy_(state["mean"])
            self.scale.data = state["scale"].data
            self.sampler.set_epoch(3)
            torch.manual_seed(1)

    class Failing(Holder):
        def load_state_dict(self, state):
            raise ValueError("not mine")

    (tmp_path / "log.csv").write_text("0\n1\n")
    save(
        {"log": Log(size=4, rows=[0, 1], mean=torch.ones(1), scale=torch.ones(2)), "other": Failing()},
        tmp_path / "last",
    )
    log = Log(size=0, rows=(rows := []), mean=torch.zeros(1), scale=nn.Parameter(torch.zeros(1)))
    log.state_dict, log.entropy, log.sampler = dict, random.SystemRandom(), DistributedSampler(range(4), 1, 0)
    log.freed = torch.ones(100_000)
    log.freed.untyped_storage().resize_(0)
    seeded = torch.get_rng_state()
    with pytest.raises(CheckpointError, match="not mine"):
        load({"log": log, "other": Failing()}, tmp_path / "last")
    assert (log.size, log.rows, log.mean, log.scale, log.sampler.epoch) == (0, [], 0, 0, 0) and log.rows is rows
    assert not hasattr(log, "resumed") and torch.equal(torch.get_rng_state(), seeded)
    assert (tmp_path / "log.csv").read_text() == "0\n1\n"


def test_the_stored_sample_keeps_its_aliases_generator_and_versions():
    load({"held": (held := Holder())}, Path(__file__).parent / "data" / "v2" / "objects.pt")
    assert held.rows == [1] and held.again is held.rows and held.norm._metadata[""] == {"version": 2}
    assert held.generator.random() == random.Random(7).random()


def test_a_scheduler_that_replays_its_steps_leaves_the_saved_rate(resume):
    class Replaying(torch.optim.lr_scheduler.ExponentialLR):
        def load_state_dict(self, state):
            for _ in range(state["last_epoch"] - self.__dict__["last_epoch"]):
                self.step()

    def state():
        optimizer = torch.optim.SGD(nn.Linear(2, 2).parameters(), lr=1)
        optimizer.step()
        return {"optimizer": optimizer, "scheduler": Replaying(optimizer, 0.5)}

    (old := state())["scheduler"].step()
    assert resume(old, state())["optimizer"].param_groups[0]["lr"] == 0.5
