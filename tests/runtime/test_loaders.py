"""A run with torchdata's loader resumes bit for bit, and its position is never moved in silence."""

import itertools
import random
import warnings

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DistributedSampler, Sampler, WeightedRandomSampler

from fsdplint.runtime import CheckpointError, load, preflight, save
from tests.runtime.jobs import on_ranks, rank, succeed
from tests.runtime.training import seed

stateful = pytest.importorskip("torchdata.stateful_dataloader")
DATA = torch.arange(24.0).view(12, 2)


class Eager(Sampler):
    def __iter__(self):
        return iter(random.sample(range(len(DATA)), len(DATA)))


def weighted(**options):
    return WeightedRandomSampler(range(1, 13), len(DATA), **options)


def loader(kind):
    if kind == "distributed":
        options = {"batch_size": 2, "sampler": stateful.sampler.StatefulDistributedSampler(DATA)}
    elif kind == "stock sampler":
        options = {"batch_size": 2, "sampler": DistributedSampler(DATA)}
    else:
        options = {
            "shuffled": {"shuffle": True},
            "seeded": {"shuffle": True, "generator": torch.Generator().manual_seed(torch.initial_seed())},
            "weighted": {"sampler": weighted()},
            "weighted and seeded": {"sampler": weighted(generator=torch.Generator().manual_seed(torch.initial_seed()))},
            "persistent": {"sampler": weighted(), "num_workers": 1, "persistent_workers": True},
            "eager": {"sampler": Eager()},
            "workers": {"shuffle": True, "num_workers": 1},
        }[kind] | {"batch_size": 4}
    return stateful.StatefulDataLoader(DATA, **options)


class Holder:
    def __init__(self, held):
        self.held = held

    def state_dict(self):
        return {"data": self.held.state_dict()}

    def load_state_dict(self, state):
        self.held.load_state_dict(state["data"])


def build(kind, start):
    seed(start + rank())
    model = nn.Sequential(nn.Linear(2, 8), nn.Dropout(), nn.Linear(8, 1))
    return {"model": model, "loader": Holder(loader(kind)), "epoch": 0, "log": []}


def train(state, at=lambda: None):
    """`at` is called before, inside and after each epoch."""
    at()
    while state["epoch"] < 3:
        getattr(state["loader"].held.sampler, "set_epoch", int)(state["epoch"])
        for batch in state["loader"].held:
            state["log"].append(state["model"](batch).sum().item())
            at()
        state["epoch"] += 1
        at()
    return state["log"]


@pytest.mark.parametrize(
    "kind",
    [
        "distributed",
        "stock sampler",
        "shuffled",
        "seeded",
        "workers",
        "weighted",
        "weighted and seeded",
        "persistent",
        "eager",
    ],
)
@on_ranks(cpu=True)
def test_a_resume_from_any_point_of_an_epoch_is_exact(kind):
    warnings.simplefilter("ignore")
    expected, state, numbers = train(build(kind, 0)), build(kind, 0), itertools.count()
    preflight(state, ".")
    assert train(state, lambda: (number := next(numbers)) < 6 and save(state, str(number))) == expected
    for number in range(6):
        state = build(kind, 50)
        load(state, str(number))
        if number % 2:  # pre-empted again before its first batch
            save(state, "again")
            load(state := build(kind, 70), "again")
        assert train(state) == expected, number


@pytest.mark.parametrize("kind", ["weighted", "weighted and seeded"])
def test_an_order_that_was_drawn_before_the_guard_saw_the_loader_resumes_as_it_would_without(tmp_path, kind):
    seed(0)
    batches = iter(old := loader(kind))
    next(batches)
    save({"loader": old}, tmp_path / "last")
    seed(0)
    load({"loader": (new := loader(kind))}, tmp_path / "last")
    assert torch.equal(torch.cat(list(new)), torch.cat(list(batches)))


@pytest.mark.parametrize("saves_again", [False, True])
def test_the_loader_of_torchdatas_nodes(tmp_path, saves_again):
    from torchdata import nodes

    def state():
        return {"data": Holder(nodes.Loader(nodes.SamplerWrapper(DistributedSampler(DATA, 1, 0))))}

    indexes = iter((old := state())["data"].held)
    next(indexes)
    save(old, tmp_path / "last")
    preflight(new := state(), tmp_path)
    load(new, tmp_path / "last")
    if saves_again:
        save(new, tmp_path / "last")
        load(new := state(), tmp_path / "last")
    assert [list(new["data"].held), list(new["data"].held)] == [list(indexes), list(old["data"].held)]


class Counting(DistributedSampler):
    seen = 0

    def state_dict(self):
        return {"seen": self.seen}

    def load_state_dict(self, state):
        self.seen = state["seen"]


def positions():
    return {"loader": loader("distributed"), "holder": Holder(loader("workers")), "sampler": Counting(DATA)}


def stop_midway():
    state = positions()
    for each in (state["loader"], state["holder"].held):
        next(iter(each))
    save(state, "midway")
    list(state["loader"])
    save({"loader": state["loader"]}, "finished")


def resume_resized():
    warnings.simplefilter("ignore")
    for key, value in positions().items():
        with pytest.raises(CheckpointError, match=rf'state\["{key}"\]: .* 2 ranks, and on 3 .* Leave it out'):
            load({key: value}, "midway")
    load(plain := {"loader": None}, "midway")
    assert plain["loader"]["_num_yielded"] == 1
    load(state := {"loader": loader("distributed")}, "finished")
    seen = [None] * 3
    dist.all_gather_object(seen, torch.cat(list(state["loader"])))
    assert sorted(torch.cat(seen).flatten().tolist()) == DATA.flatten().tolist()


def test_another_world_size_is_refused_inside_an_epoch_and_fine_after_it(tmp_path):
    succeed(stop_midway, tmp_path, ranks=2, cpu=True)
    succeed(resume_resized, tmp_path, ranks=3, cpu=True)
