"""Another world size or wrapper, and stock torch, get every weight and moment."""

import math

import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save
from torch.distributed.checkpoint.state_dict import (
    StateDictOptions,
    get_model_state_dict,
    get_optimizer_state_dict,
    get_state_dict,
    set_state_dict,
)

from fsdplint.runtime import CheckpointWarning, load, save
from fsdplint_runtime.capture.shards import boxes
from tests.runtime.jobs import on_ranks, rank, succeed
from tests.runtime.training import Net, assert_same, build, local, train

FORMATS = ("sharded", "full")
SOURCES = ("fsdp1", "fsdp1-orig", "fsdp2", "ddp")


def gathered(state):
    """By torch's own getters, so that the guard is not its own witness. Buffers are left out: they differ by rank."""
    options = StateDictOptions(full_state_dict=True)
    weights = get_model_state_dict(state["model"], options=options)
    optimizer = state["optimizer"]
    # FSDP1's getter fails on a parameter that has no state.
    held = (each for group in optimizer.param_groups for each in group["params"])
    idle = [each for each in held if each.numel() and not optimizer.state.get(each)]
    for each in idle:
        optimizer.state[each] = {
            "step": torch.tensor(0.0),
            "exp_avg": each.detach() * 0,
            "exp_avg_sq": each.detach() * 0,
        }
    moments = get_optimizer_state_dict(state["model"], optimizer, options=options)["state"]
    for each in idle:
        del optimizer.state[each]
    names = dict(Net().named_parameters(remove_duplicate=False))
    # Only a flat parameter has state for a parameter that never had a gradient.
    return local(
        [{name: weights[name] for name in names}, {name: moments[name] for name in moments if name != "unused"}]
    )


def save_all():
    for source in SOURCES:
        state = train(build(source), 2)
        state["position"] = 100 + rank()
        expected = gathered(state)
        if rank() == 0:
            torch.save(expected, f"{source}.expected")
        for format in FORMATS:
            save(state, f"{source}.{format}", format=format)


def load_all(targets):
    for row, source in enumerate(SOURCES):
        for column, target in enumerate(targets):
            for format in FORMATS if target == "plain" else [FORMATS[(row + column) % 2]]:
                state = build(target, start=50)
                before = torch.get_rng_state()
                with pytest.warns(CheckpointWarning, match=r'world size 2.*state\["position"\].*RNG state'):
                    load(state, f"{source}.{format}")
                assert torch.equal(torch.get_rng_state(), before) == (rank() == 2)
                assert state["position"] == [100, 101, 100][rank()]
                assert_same(gathered(state), torch.load(f"{source}.expected"), f"{source} into {target}")
                if target == "plain":
                    assert state["model"].head.weight is state["model"].embed.weight
                train(state, 1)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    succeed(save_all, folder, nccl=True)
    return folder


def test_from_two_ranks_onto_three(saved):
    succeed(load_all, saved, ranks=3, nccl=True, targets=["fsdp1", "fsdp1-orig", "fsdp2"])


def test_from_two_ranks_onto_one(saved):
    succeed(load_all, saved, ranks=1, targets=["fsdp1-orig", "fsdp2"])


def test_from_two_ranks_into_a_plain_module(saved):
    succeed(load_all, saved, ranks=1, group=False, targets=["plain"])


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
@pytest.mark.parametrize("source", SOURCES)
def test_stock_torch_reads_both_formats_in_one_process(saved, tmp_path, source):
    dcp_to_torch_save(saved / f"{source}.sharded", tmp_path / "converted")
    weights, moments = torch.load(saved / f"{source}.expected")
    for file in (saved / f"{source}.full", tmp_path / "converted"):
        content, model = torch.load(file, weights_only=True), Net()
        optimizer = torch.optim.AdamW(model.parameters())
        model.load_state_dict(content["model"])
        optimizer.load_state_dict(content["optimizer"])
        assert content["step"] == 2
        for name, parameter in model.named_parameters():
            assert_same(parameter.detach(), weights[name])
            if name != "unused":
                assert_same(optimizer.state[parameter], moments[name])


@on_ranks(nccl=True)
def test_stock_dcp_reads_a_checkpoint_that_replaced_another():
    def make(start):
        state = build("fsdp2", start)
        state["optimizer"].param_groups[0]["params"].pop(1)  # stock DCP cannot load a parameter that has no state
        state["model"].unused.requires_grad_(False)
        return state

    first = make(0)
    for _ in range(2):
        save(train(first, 1), "last")
    fresh = make(50)
    weights, moments = get_state_dict(fresh["model"], fresh["optimizer"])
    template = {"model": weights, "optimizer": moments, "step": 0}
    dcp.load(template, checkpoint_id="last")
    set_state_dict(fresh["model"], fresh["optimizer"], model_state_dict=weights, optim_state_dict=moments)
    assert template["step"] == 2
    assert_same(gathered(fresh), gathered(first))


@pytest.mark.parametrize("shape", [(5,), (3, 4), (2, 3, 4), (2, 1, 3, 2)])
def test_boxes_cover_any_run_in_order(shape):
    numbers = torch.arange(math.prod(shape)).view(shape)
    for start in range(numbers.numel()):
        for count in range(numbers.numel() - start + 1):
            found = list(boxes(shape, start, count))
            cuts = [tuple(slice(at, at + size) for at, size in zip(*box, strict=True)) for box in found]
            assert [n for cut in cuts for n in numbers[cut].flatten().tolist()] == list(range(start, start + count))
            assert len(found) < 2 * len(shape)
