"""Train, save, load, train equals uninterrupted training, bit for bit."""

import pytest
import torch
from torch import nn
from torch.distributed.fsdp import CPUOffload, CPUOffloadPolicy, fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

from fsdplint.runtime import load, preflight, sanitize, save
from tests.runtime.jobs import device, gpus, on_ranks, rank
from tests.runtime.training import WRAPPERS, Net, assert_same, batch, build, fsdp1, fsdp2, local, mesh, seed, train

FORMATS = ("sharded", "full")
TWO_RANKS = [name for name in WRAPPERS if "2d" not in name]


def resumes(wrapper):
    expected = local(train(build(wrapper), 4))
    first = train(build(wrapper), 2)
    for format in FORMATS:
        save(first, format, format=format)
    assert_same(local(train(first, 2)), expected)  # saving changed nothing
    for format in FORMATS:
        fresh = build(wrapper, start=50)
        load(fresh, format)
        assert_same(local(train(fresh, 2)), expected)
    load(first, "sharded")  # back in time, into objects that have state and longer containers
    assert_same(local(train(first, 2)), expected)
    plain = sanitize(first)["model"]
    assert plain.keys() == Net().state_dict().keys()
    assert plain["head.weight"] is plain["embed.weight"]


@pytest.mark.parametrize("wrapper", TWO_RANKS)
@on_ranks()
def test_resuming_is_exact(wrapper):
    resumes(wrapper)


@on_ranks(4)
def test_resuming_is_exact_on_a_mesh_of_replicas_and_shards():
    resumes("fsdp2-2d")
    resumes("fsdp1-2d")


@on_ranks(1)
def test_resuming_is_exact_on_one_rank():
    for wrapper in ("fsdp1", "fsdp1-orig", "fsdp2"):
        resumes(wrapper)


@on_ranks(1, group=False)
def test_resuming_is_exact_without_a_process_group():
    resumes("plain")


@pytest.mark.skipif(not gpus(), reason="offloading needs a GPU to offload from")
@on_ranks()
def test_resuming_is_exact_with_cpu_offload():
    WRAPPERS["one"] = lambda model: fsdp1(model, cpu_offload=CPUOffload(offload_params=True), use_orig_params=True)
    WRAPPERS["two"] = lambda model: fully_shard(
        model.to(memory_format=torch.contiguous_format), mesh=mesh(), offload_policy=CPUOffloadPolicy()
    )
    resumes("one")
    resumes("two")


@on_ranks(4, nccl=True)
def test_fsdp2_around_tensor_parallelism():
    def make(start):
        seed(start)
        return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 4)).to(device())

    def parallel(model):
        grid = mesh(2, 2, names=("dp", "tp"))
        parallelize_module(model, grid["tp"], {"0": ColwiseParallel(), "2": RowwiseParallel()})
        return fully_shard(model, mesh=grid["dp"])

    expected = make(0).state_dict()
    for format in FORMATS:
        save({"model": parallel(make(0))}, format, format=format)
        whole, split = make(1), parallel(make(2))
        for model in whole, split:
            load({"model": model}, format)
        assert_same(whole.state_dict(), expected)
        assert all(torch.equal(value.full_tensor(), expected[name]) for name, value in split.state_dict().items())


@on_ranks()
def test_a_checkpoint_of_step_zero_resumes_exactly():
    for wrapper in ("fsdp1", "fsdp1-orig", "fsdp2", "ddp"):
        expected = local(train(build(wrapper), 2))
        save(build(wrapper), "start")
        used = train(build(wrapper, start=50), 1)
        load(used, "start")
        assert_same(local(train(used, 2)), expected)


@on_ranks()
def test_a_forward_without_backward_hides_neither_save_nor_load():
    def evaluate(state):
        with torch.no_grad():
            state["model"].eval()(torch.zeros(2, 5, dtype=torch.long, device=device()))
        state["model"].train()
        return state

    for wrapper in ("fsdp1", "fsdp1-grad-op", "fsdp1-mixed", "fsdp2"):
        first = evaluate(train(build(wrapper), 1))
        save(first, "last")
        expected = local(train(first, 2))
        fresh = evaluate(build(wrapper, start=50))
        load(fresh, "last")
        assert_same(local(train(fresh, 2)), expected)


@on_ranks()
def test_saving_between_forward_and_backward_disturbs_nothing():
    def step(state, between):
        loss = state["model"](batch()).square().mean()
        between(state)
        loss.backward()
        state["optimizer"].step()
        return local(state)

    for wrapper in ("fsdp1", "fsdp1-grad-op", "fsdp2", "ddp"):
        expected = step(train(build(wrapper), 1), lambda state: None)
        assert_same(step(train(build(wrapper), 1), lambda state: save(state, "last")), expected)


@on_ranks()
def test_several_models_and_optimizers_at_any_depth():
    def make(start):
        seed(start)
        models = [fsdp1(Net().to(device())), fsdp2(Net().to(device())), fsdp1(Net().to(device()), use_orig_params=True)]
        temperature = nn.Parameter(torch.rand(2, device=device()))
        joint = torch.optim.Adam([{"params": models[0].parameters()}, {"params": models[2].parameters(), "lr": 0.1}])
        other = torch.optim.SGD([*models[1].parameters(), temperature], lr=0.01, momentum=0.9, foreach=False)
        seed(start + rank())
        return {"gan": {"nets": models, "optimizers": (joint, other)}, "temperature": temperature}

    def step(state):
        for model in state["gan"]["nets"]:
            (model(batch()).square().mean() * state["temperature"].sum()).backward()
        for optimizer in state["gan"]["optimizers"]:
            optimizer.step()
            optimizer.zero_grad()
        return state

    expected = local(step(step(make(0))))
    for format in FORMATS:
        save(step(make(0)), format, format=format)
        fresh = make(50)
        preflight(fresh, ".")
        load(fresh, format)
        assert_same(local(step(fresh)), expected)


@on_ranks()
def test_other_optimizers():
    kinds = (torch.optim.NAdam, torch.optim.Adagrad, torch.optim.ASGD, torch.optim.Rprop, torch.optim.RMSprop)

    def make(kind, wrapper, start):
        state = build(wrapper, start)
        state["optimizer"] = kind(state["model"].parameters(), lr=0.01, foreach=False)
        state["scheduler"] = torch.optim.lr_scheduler.LambdaLR(state["optimizer"], lambda step: 0.9**step)
        return state

    for kind in kinds:
        for wrapper in ("fsdp1", "fsdp1-orig", "ddp"):
            first = train(make(kind, wrapper, 0), 1)
            save(first, "last")
            expected = local(train(first, 1)["model"])
            fresh = make(kind, wrapper, 50)
            load(fresh, "last")
            assert_same(local(train(fresh, 1)["model"]), expected)


@on_ranks()
def test_a_reference_from_inside_the_wrapper_and_a_lone_optimizer():
    for wrapper in ("fsdp1", "fsdp1-orig"):
        first = train(build(wrapper), 1)
        assert_same(sanitize(first["model"].module), sanitize(first["model"]))
        assert_same(sanitize(first["model"].module.head)["bias"], sanitize(first["model"])["head.bias"])
        save({"model": first["model"].module}, "model")
        save({"optimizer": first["optimizer"]}, "optimizer")
        fresh = build(wrapper, start=50)
        load({"model": fresh["model"].module}, "model")
        load({"optimizer": fresh["optimizer"]}, "optimizer")
        assert_same(local([fresh["model"], fresh["optimizer"]]), local([first["model"], first["optimizer"]]))
