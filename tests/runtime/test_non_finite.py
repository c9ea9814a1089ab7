"""A run that has diverged does not replace its last good checkpoint."""

import math
import os

import pytest
import torch
from torch import nn

from fsdplint.runtime import CheckpointError, check, load, preflight, sanitize, save
from tests.runtime.jobs import on_ranks, rank
from tests.runtime.test_preflight import AppState
from tests.runtime.training import assert_same, build, local, train


def refusal(call, *arguments, **options):
    with pytest.raises(CheckpointError) as raised:
        call(*arguments, **options)
    assert {finding.code for finding in raised.value.findings} == {"FSDP113"}
    return str(raised.value)


@pytest.mark.parametrize("wrapper", ["ddp", "fsdp1", "fsdp1-orig", "fsdp2"])
@on_ranks()
def test_a_diverged_step_is_refused_on_all_ranks_and_the_old_checkpoint_stays(wrapper):
    for format in ("sharded", "full"):
        state = train(build(wrapper), 1)
        good = local(state)
        save(state, format, format=format)
        train(state, 1, backward=lambda loss: (loss * math.inf).backward())
        assert 'state["model"].scale holds NaN' in refusal(save, state, format, format=format)
        refusal(sanitize, state)
        load(state, format)
        assert_same(local([state["model"], state["optimizer"]]), [good["model"], good["optimizer"]])
    assert sorted(os.listdir()) == ["full", "sharded"]


@on_ranks()
def test_one_element_on_one_rank_is_enough():
    state = train(build("fsdp2"), 1)
    bias = state["model"].head.bias
    moment = state["optimizer"].state[bias]["exp_avg_sq"].to_local()
    if rank() == 1:
        moment[-1] = math.inf
    assert '["exp_avg_sq"] holds infinite values' in refusal(save, state, "last")
    moment[-1] = 0
    if rank() == 1:
        bias.detach().to_local()[0] = -math.inf
    assert "on rank 1" in refusal(save, state, "last")
    assert ".head.bias holds infinite values" in refusal(save, {"app": AppState(state)}, "last")


def test_a_dump_can_be_asked_for(tmp_path):
    model, fresh = nn.Linear(2, 2), nn.Linear(2, 2)
    nn.init.constant_(model.weight, math.nan)
    for state in ({"model": model}, {"model": model.state_dict()}, {"scale": model.weight}):
        refusal(save, state, tmp_path / "dump")
        assert [finding.code for finding in check(state, "guard")] == ["FSDP113"]
    assert preflight({"model": model}, tmp_path) == []
    save({"model": model}, tmp_path / "dump", allow_non_finite=True)
    load({"model": fresh}, tmp_path / "dump")
    assert fresh.weight.isnan().all()


def test_what_is_meant_to_be_infinite_is_no_fault(tmp_path):
    model = nn.Linear(300, 300).half()
    nn.init.constant_(model.weight, 60_000)  # their sum overflows
    model.register_buffer("mask", torch.full((3, 3), -math.inf).triu(1))
    model.forbidden = nn.Parameter(torch.tensor([0, -math.inf]), requires_grad=False)
    state = {
        "model": model,
        "copy": {"attention.bias": model.mask, "weight": torch.ones(2)},
        "best": torch.tensor(math.inf),
        "history": torch.tensor([0.5, math.nan]),
        "scheduler": torch.optim.lr_scheduler.ReduceLROnPlateau(torch.optim.SGD(model.parameters(), lr=1)),
    }
    assert check(state, "guard") == []
    save(state, tmp_path / "last")
    assert (tmp_path / "last").is_dir()


@on_ranks(ranks=3)
def test_replicas_share_the_work_and_miss_nothing():
    model = nn.Linear(2, 2)
    for holders in ([0], [1], [2], [0, 1], [0, 2], [1, 2], [0, 1, 2]):
        for name, bad in model.named_parameters():
            for parameter in model.parameters():
                nn.init.constant_(parameter, math.nan if parameter is bad and rank() in holders else 1)
            assert f".{name} holds NaN" in refusal(save, {"model": model}, "last")
