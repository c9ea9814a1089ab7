"""A run with torchdata's loader resumes bit for bit, and its position is never moved in silence."""

import itertools
import warnings

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DistributedSampler

from fsdplint.runtime import CheckpointError, load, preflight, save
from tests.runtime.jobs import on_ranks, rank, succeed
from tests.runtime.training import seed

stateful = pytest.importorskip("torchdata.stateful_dataloader")
DATA = torch.arange(24.0).view(12, 2)


def loader(kind):
    if kind == "distributed":
        options = {"batch_size": 2, "sampler": stateful.sampler.StatefulDistributedSampler(DATA)}
    elif kind == "stock sampler":
        options = {"batch_size": 2, "sampler": DistributedSampler(DATA)}
    else:
        options = {
            "shuffled": {"shuffle": True},
            "seeded": {"shuffle": True, "generator": torch.Generator().manual_seed(torch.initial_seed())},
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


@pytest.mark.parametrize("kind", ["distributed", "stock sampler", "shuffled", "seeded", "workers"])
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
