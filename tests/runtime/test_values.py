"""What comes back for values that are not modules or optimizers, and what is refused."""

import argparse
import collections
import dataclasses
import datetime
import enum
import io
import os
import random
import threading
import types
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from fsdplint.runtime import CheckpointError, CheckpointWarning, load, preflight, sanitize, save
from tests.runtime.training import assert_same, local


class Phase(enum.Enum):
    WARM = "warm"
    MAIN = "main"


@dataclasses.dataclass
class Config:
    rate: float = 0.1
    phase: Phase = Phase.WARM


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    size: int = 0


Point = collections.namedtuple("Point", "x y")


class Counting:
    def __init__(self, state=None):
        self.state = state

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        self.state = state


VALUES = {
    "namespace": argparse.Namespace(out=Path("runs/a"), nested=types.SimpleNamespace(n=1)),
    "dataclass": Config(0.5, Phase.MAIN),
    "frozen": Frozen(3),
    "named tuple": Point(1, Phase.MAIN),
    "keys": {1: "int", "1": "str", (1, 2): "tuple", None: 0, Phase.MAIN: 1, np.int64(7): 2, "a.b": 1, "a": {"b": 2}},
    "empty": [{}, [], (), "", b"", set()],
    "numbers": [2**3000, -(2**70), 1j, float("inf"), True, np.float32(0.1), np.bool_(True)],
    "sets": [{1, 2}, frozenset({Phase.MAIN, "x"})],
    "collections": [
        collections.deque([1, 2], maxlen=5),
        collections.defaultdict(list, a=[1]),
        collections.Counter("aab"),
        collections.OrderedDict(b=1, a=2),
        range(1, 9, 2),
        bytearray(b"ab"),
    ],
    "times": [datetime.datetime(2020, 1, 2, 3), datetime.date(2020, 1, 2), datetime.timedelta(1, 2)],
    "torch": [torch.bfloat16, torch.device("cpu"), torch.Size([2, 3])],
    "long": {index: index for index in range(2000)},
}
TENSORS = [
    torch.tensor(1.5),
    torch.empty(0, 3),
    torch.arange(6).view(2, 3).t(),
    torch.ones(1).expand(4),
    torch.tensor([True, False]),
    torch.tensor([1 + 2j]).conj(),
    torch.ones(3, dtype=torch.bfloat16),
]
ARRAYS = [
    np.arange(6.0).reshape(2, 3).T,
    np.array(3),
    np.array(["a", "bc"]),
    np.array([1], ">u4"),
    np.array([{}, None]),
]


@pytest.fixture(params=["sharded", "full"])
def trip(request, tmp_path):
    def round_trip(saved, live):
        save(saved, tmp_path / "last", format=request.param)
        load(live, tmp_path / "last")
        return live

    return round_trip


def test_values_come_back_as_they_were_whatever_stood_there(trip):
    for live in (dict.fromkeys(VALUES), {}, dict.fromkeys(VALUES, 0.0)):
        loaded = trip(VALUES, live)
        assert loaded == VALUES
        assert repr({**loaded, "sets": 0}) == repr({**VALUES, "sets": 0})


def test_tensors_and_arrays_come_back(trip):
    saved = {"tensors": TENSORS, "arrays": ARRAYS, "sparse": torch.eye(3).to_sparse(), "best": torch.tensor(0.5)}
    loaded = trip(saved, {"tensors": [torch.zeros((), dtype=torch.long)], "arrays": None, "best": float("inf")})
    assert_same([loaded["tensors"], loaded["best"]], [TENSORS, saved["best"]])
    assert torch.equal(loaded["sparse"].to_dense(), torch.eye(3))
    assert [(a.dtype, a.tolist()) for a in loaded["arrays"]] == [(a.dtype, a.tolist()) for a in ARRAYS]


def test_sanitize_gives_plain_data_that_shares_nothing():
    big, model = torch.zeros(100_000), nn.Linear(2, 2)
    state = {**VALUES, "tensors": TENSORS, "arrays": ARRAYS, "view": big[:3], "deep": [{"net": model}], "p": model.bias}
    plain = sanitize({**state, "version": torch.__version__})
    buffer = io.BytesIO()
    torch.save(plain, buffer)
    assert buffer.tell() < 100_000
    assert torch.load(io.BytesIO(buffer.getvalue()), weights_only=True).keys() == plain.keys()
    assert plain["namespace"] == {"out": "runs/a", "nested": {"n": 1}}
    assert plain["dataclass"] == {"rate": 0.5, "phase": "main"}
    assert type(plain["p"]) is torch.Tensor and not plain["p"].requires_grad
    assert plain["deep"][0]["net"]["weight"].data_ptr() != model.weight.data_ptr()


def test_containers_and_tensors_are_restored_in_place(trip):
    history, args, count, array = [9, 9, 9], argparse.Namespace(a=0, new=5), torch.zeros(2), np.zeros(2)
    live = {"history": history, "args": args, "count": count, "twin": count, "array": array, "table": {"new": 1}}
    ones = torch.ones(2)
    saved = {
        "history": [1],
        "args": argparse.Namespace(a=1),
        "count": ones,
        "twin": ones,
        "array": np.ones(2),
        "table": {},
    }
    trip(saved, live)
    assert (history, args.a, args.new, count.tolist(), array.tolist()) == ([1], 1, 5, [1, 1], [1, 1])
    assert live["twin"] is count and live["table"] == {"new": 1}


def test_placeholders_that_share_memory_do_not_mix_what_was_saved_apart(trip):
    old, new = nn.Linear(2, 2), nn.Linear(2, 2)
    saved = {"model": old, "best": local(nn.Linear(2, 2).state_dict()), "lists": [[1], [2]], "t": [*torch.eye(2)]}
    live = trip(saved, {"model": new, "best": dict(new.state_dict()), "lists": [[]] * 2, "t": [torch.zeros(2)] * 2})
    assert_same(local(live), local(saved))


def test_stateful_objects_and_generators_at_any_depth(trip):
    def make(start):
        generators = [torch.Generator().manual_seed(start), random.Random(start), np.random.default_rng(start)]
        inner = Counting({"seen": collections.deque([start]), 3: torch.full((start,), 1.0)})
        return {"a": [(Counting({"inner": inner}),)], "g": [*generators, np.random.RandomState(start)]}, inner

    def draws(state):
        return [torch.rand(1, generator=state["g"][0]).item(), *(each.random() for each in state["g"][1:])]

    (saved, expected), (live, inner) = make(1), make(2)
    trip(saved, live)
    assert_same(inner.state, expected.state)
    assert draws(live) == draws(saved)


def test_moments_keep_a_dtype_of_their_own(trip):
    def make():
        model = nn.Linear(2, 2).bfloat16()
        return {"model": model, "optimizer": torch.optim.SGD(model.named_parameters(), lr=0.1)}

    saved = make()
    entry = saved["optimizer"].state[saved["model"].bias] = {"master": torch.rand(2), "mode": "fast"}
    live = trip(saved, make())
    assert_same(live["optimizer"].state[live["model"].bias], entry)


def test_lazy_modules_and_buffers_that_resize(trip):
    def make():
        return nn.Sequential(nn.LazyLinear(2), torch.ao.quantization.PerChannelMinMaxObserver())

    saved = make()
    trip({"model": saved}, {"model": make()})
    saved(torch.rand(3, 4))
    assert_same(local(trip({"model": saved}, {"model": make()})), local({"model": saved}))


def test_rng_can_be_left_alone(tmp_path):
    save({"step": 1}, tmp_path / "with")
    save({"step": 1}, tmp_path / "without", rng=False)
    first = torch.rand(1)
    load({"step": 0}, tmp_path / "with", rng=False)
    load({"step": 0}, tmp_path / "without")
    assert torch.rand(1) != first
    load({"step": 0}, tmp_path / "with")
    assert torch.rand(1) == first


def test_a_partial_load_says_what_it_left(trip):
    model = nn.Linear(2, 2)
    with pytest.warns(CheckpointWarning, match=r'not loaded.*state\["optimizer"\]'):
        live = trip({"model": model, "optimizer": torch.optim.Adam(model.parameters())}, {"model": nn.Linear(2, 2)})
    assert list(live) == ["model"]


def test_a_class_that_is_not_at_hand_stays_plain(trip):
    @dataclasses.dataclass
    class Local:
        n: int

    with pytest.warns(CheckpointWarning, match=r'plain data.*state\["a"\]'):
        assert trip({"a": Local(1), "b": Local(2)}, {"a": None, "b": Local(0)}) == {"a": {"n": 1}, "b": Local(2)}


def cycle():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("value", "words", "codes"),
    [
        ({"f": [lambda: 0]}, 'state["x"]["f"][0]', ["FSDP108"]),
        (argparse.Namespace(lock=threading.Lock()), 'state["x"].lock', ["FSDP108"]),
        (Counting({"kind": Counting}), 'state["x"]["kind"]', ["FSDP108"]),
        (torch.utils.data.DataLoader([1]), "DataLoader", ["FSDP108"]),
        (cycle(), "contains itself", []),
        (nn.Linear(2, 2, device="meta"), "meta device", []),
        ({Phase.MAIN: 1, "main": 2}, "two of its keys", []),
        ({float("nan"): [torch.ones(1)]}, "its key nan", []),
    ],
)
def test_what_cannot_be_repaired_is_refused_before_writing(tmp_path, value, words, codes):
    for call in (sanitize, lambda state: save(state, tmp_path / "new" / "last")):
        with pytest.raises(CheckpointError) as raised:
            call({"x": value})
        assert words in str(raised.value)
        assert [finding.code for finding in raised.value.findings] == codes
    assert os.listdir(tmp_path) == []


def tied():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    model[1].weight = model[0].weight
    return model


def with_optimizer(kind, count=2):
    model = nn.Linear(2, 2)
    return [model, kind(list(model.parameters())[:count], lr=0.1)]


class Picky(Counting):
    def load_state_dict(self, state):
        self.state = state["other"]


@pytest.mark.parametrize(
    ("saved", "live", "words"),
    [
        ({"x": nn.Linear(2, 3)}, {"x": nn.Linear(2, 2)}, "weight: its shape is (2, 2), but (3, 2)"),
        ({"x": nn.Linear(2, 2)}, {"x": nn.Linear(2, 2, bias=False)}, "no place for bias"),
        ({"x": nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))}, {"x": tied()}, "1.weight: it is tied to 0.weight"),
        ({}, {"x": 0}, 'lacks state["x"]'),
        ({"x": []}, {"x": [Counting()]}, 'no state for state["x"][0]'),
        ({"x": with_optimizer(torch.optim.SGD)}, {"x": with_optimizer(torch.optim.Adam)}, "the state of SGD"),
        ({"x": with_optimizer(torch.optim.SGD, 1)}, {"x": with_optimizer(torch.optim.SGD)}, "bias is only here"),
        ({"x": Picky({})}, {"x": Picky({})}, "does not take its saved state: KeyError"),
    ],
)
def test_a_checkpoint_that_does_not_fit_changes_no_weight(trip, saved, live, words):
    model = nn.Linear(2, 2)
    before = local(model)
    with pytest.raises(CheckpointError) as raised:
        trip({"model": nn.Linear(2, 2), **saved}, {"model": model, **live})
    assert words in str(raised.value)
    assert_same(local(model), before)


def test_preflight_finds_an_object_that_cannot_take_its_own_state(tmp_path):
    with pytest.raises(CheckpointError, match=r'state\["x"\] does not take'):
        preflight({"x": Picky({})}, tmp_path)
    assert os.listdir(tmp_path) == []
