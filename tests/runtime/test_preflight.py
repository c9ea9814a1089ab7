"""`preflight` finds faults at step 0, and leaves no trace."""

import os
import warnings

import pytest
import torch
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict, set_state_dict

from fsdplint.runtime import CheckpointError, load, preflight, save
from tests.runtime.jobs import device, on_ranks, rank
from tests.runtime.training import WRAPPERS, Net, assert_same, build, fsdp1, fsdp2, local, train


class AppState:
    """Torch's own recipe, which steps a fresh optimizer and communicates under FSDP1."""

    def __init__(self, state):
        self.model, self.optimizer = state["model"], state["optimizer"]

    def state_dict(self):
        torch.rand(1)
        return dict(zip(("model", "optim"), get_state_dict(self.model, self.optimizer), strict=True))

    def load_state_dict(self, state):
        options = StateDictOptions(strict=False)
        set_state_dict(
            self.model,
            self.optimizer,
            model_state_dict=state["model"],
            optim_state_dict=state["optim"],
            options=options,
        )


@on_ranks()
def test_the_run_is_bit_identical():
    for wrapper in ("fsdp1", "fsdp1-orig", "fsdp2", "ddp"):
        expected = local(train(build(wrapper), 2))
        state = build(wrapper)
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            warnings.filterwarnings("ignore", "TypedStorage is deprecated")  # in torch 2.6's own DCP
            assert preflight(state, "runs") == preflight(state, "runs", format="full") == []
        assert not state["optimizer"].state and os.listdir("runs") == []
        assert_same(local(train(state, 2)), expected)


@on_ranks()
def test_an_object_that_follows_torchs_recipe():
    WRAPPERS["contiguous"] = lambda model: fsdp1(model.to(memory_format=torch.contiguous_format))
    if torch.__version__ < "2.9":  # its setter wants a state for every trainable parameter
        WRAPPERS["fsdp2"] = lambda model: (model.unused.requires_grad_(False), fsdp2(model))[1]
    # Torch 2.6's own getter fails under FSDP1 on a rank that holds none of some parameter.
    for wrapper in ("contiguous", "fsdp2") if torch.__version__ >= "2.7" else ("fsdp2",):
        expected = local(train(build(wrapper), 2))
        state = build(wrapper)
        preflight({"app": AppState(state)}, ".")
        assert_same(local(train(state, 2)), expected)
        for format in ("sharded", "full"):
            save({"app": AppState(state)}, format, format=format)
            fresh = build(wrapper, start=50)
            load({"app": AppState(fresh)}, format)
            assert_same(local(fresh["model"]), expected["model"])
            moments = local(fresh["optimizer"])["state"]
            assert_same(
                {index: moments[index] for index in expected["optimizer"]["state"]}, expected["optimizer"]["state"]
            )


@on_ranks()
def test_what_would_fail_later_fails_now_on_all_ranks():
    def codes(state, directory="."):
        with pytest.raises(CheckpointError) as raised:
            preflight(state, directory)
        return [finding.code for finding in raised.value.findings] or str(raised.value)

    model = Net().to(device())
    stale = torch.optim.Adam(model.parameters())
    assert codes({"model": fsdp2(model), "optimizer": stale}) == ["FSDP401"]
    state = build("fsdp1")
    assert codes({**state, "optimizer": torch.optim.Adam(state["model"].parameters())}) == ["FSDP402"]
    assert codes({**state, "log": open(os.devnull) if rank() else None}) == ["FSDP108"]  # noqa: SIM115
    assert "Not a directory" in codes(state, f"{os.devnull}/runs")
    assert os.listdir() == []
