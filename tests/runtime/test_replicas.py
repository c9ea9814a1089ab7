"""Replicas that have gone their own ways each get their own values back."""

import pytest
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP

from fsdplint.runtime import CheckpointWarning, load, save
from fsdplint_runtime.capture.digests import digest
from tests.runtime.jobs import device, on_ranks, rank, succeed
from tests.runtime.training import Net, assert_same, build, fsdp2, local, mesh, train


def drifted(wrapper):
    """As local SGD leaves them between two outer steps."""
    state = train(build(wrapper), 1)
    with torch.no_grad():
        for parameter in state["model"].parameters():
            for tensor in (parameter, state["optimizer"].state.get(parameter, {}).get("exp_avg", torch.empty(0))):
                held = tensor.to_local() if hasattr(tensor, "to_local") else tensor
                held.mul_(1 + rank() / 8)
    return state


def resume_drifted(wrappers):
    for wrapper in wrappers:
        expected = local(train(drifted(wrapper), 2))
        for format in ("sharded", "full"):
            save(drifted(wrapper), format, format=format)
            load(state := build(wrapper, start=50), format)
            assert_same(local(train(state, 2)), expected)


@pytest.mark.parametrize(("ranks", "wrappers"), [(4, ["fsdp2-2d", "fsdp1-2d"]), (2, ["ddp", "fsdp1-no-shard"])])
def test_each_replica_resumes_as_itself(tmp_path, ranks, wrappers):
    succeed(resume_drifted, tmp_path, ranks=ranks, wrappers=wrappers)


def save_ranks_as_weights():
    model = fsdp2(Net().to(device()), mesh(2, 1, names=("replicate", "shard")))
    for parameter in model.parameters():
        parameter.detach().to_local().fill_(rank())
    save({"model": model}, "last")


def test_another_world_size_gets_the_first_replica_and_no_mixture(tmp_path):
    succeed(save_ranks_as_weights, tmp_path)
    with pytest.warns(CheckpointWarning, match=r'saved per rank: state\["model"\]'):
        load({"model": (model := Net())}, tmp_path / "last")
    assert not any(parameter.any() for parameter in model.parameters())


@on_ranks()
def test_one_row_of_a_large_table_is_noticed():
    old, new = (DDP(nn.Embedding(32000, 8).to(device())) for _ in range(2))
    old.module.weight.detach()[-2] = rank()
    save({"model": old}, "last")
    load({"model": new}, "last")
    assert_same(local(new), local(old))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16, torch.int8])
def test_the_digest_sees_every_kind_of_change_and_nothing_else(dtype):
    table = (torch.randn(4084, 64, generator=torch.Generator().manual_seed(0)) * 30).to(dtype)
    changed = [table, -table, table.flip(0), table.flip(1), table.roll(1, 0)]
    for index in (0, 77_777, table.numel() - 1):
        changed.append(table.clone())
        changed[-1].view(-1)[index] += 8
    assert len(set(map(digest, changed))) == len(changed)
    shifted = torch.cat([table.new_zeros(1), table.flatten()])[1:].view_as(table)
    assert digest(shifted) == digest(table.T.contiguous().T) == digest(table)
