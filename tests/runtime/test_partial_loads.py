"""A load changes what it was asked to, pairs it rightly, and changes nothing if it fails."""

import random
from pathlib import Path

import pytest
import torch
from torch import nn

from fsdplint.runtime import CheckpointError, load, preflight, save
from tests.runtime.jobs import device, on_ranks, rank, succeed
from tests.runtime.training import Net, assert_same, build, fsdp2, local, seed, train

pytestmark = pytest.mark.filterwarnings("ignore::fsdplint.runtime.CheckpointWarning")


def draws():
    return torch.rand(1).item(), random.random()


@pytest.mark.parametrize(
    ("state", "rng", "resumes"),
    [
        (lambda: {"model": nn.Linear(2, 2)}, None, False),
        (lambda: {"parts": [nn.Linear(2, 2)]}, None, False),
        (lambda: {"model": nn.Linear(2, 2)}, True, True),
        (lambda: {"model": nn.Linear(2, 2), "epoch": 0}, None, True),
    ],
)
def test_only_a_resume_restores_the_generators_and_adds_keys(tmp_path, state, rng, resumes):
    save({"model": nn.Linear(2, 2), "parts": [nn.Linear(2, 2)], "epoch": 1, "step": 7}, tmp_path / "last")
    after_saving, state = draws(), state()
    seed(3)
    own = draws()
    seed(3)
    load(state, tmp_path / "last", rng=rng)
    assert (draws(), state.get("step")) == ((after_saving, 7) if resumes else (own, None))


def test_a_new_plain_key_keeps_its_value(tmp_path):
    save({"config": {"lr": 0.1, "inner": {}}}, tmp_path / "last")
    config = {"clip": 1.0, "lr": 0.5, "inner": {"mask": torch.ones(1)}}
    load({"config": config}, tmp_path / "last")
    assert config == {"lr": 0.1, "clip": 1.0, "inner": {"mask": 1}}


@pytest.mark.parametrize("saved", [{}, {"new": None}, [], None])
@pytest.mark.parametrize("new", [nn.Parameter(torch.ones(1)), torch.ones(1, requires_grad=True), nn.Linear(1, 1)])
def test_a_new_live_object_is_refused(tmp_path, saved, new):
    save({"extra": saved}, tmp_path / "last")
    state = {"extra": {"new": new}}
    with pytest.raises(CheckpointError, match=r'state\["extra"\]\["new"\]'):
        load(state, tmp_path / "last")
    assert state["extra"]["new"] is new


def stepped(groups):
    optimizer = torch.optim.Adam(groups)
    for number, parameter in enumerate(each for group in optimizer.param_groups for each in group["params"]):
        parameter.grad = torch.full_like(parameter, number + 1)
    optimizer.step()
    return optimizer


@pytest.mark.parametrize("model_is_saved", [True, False])
def test_an_optimizer_alone_is_paired_by_the_names_in_its_model(tmp_path, model_is_saved):
    def net():
        return nn.ModuleDict({"net": nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4)), "other": nn.Linear(1, 1)})

    old, new = net(), net()
    optimizer = stepped([{"params": layer.parameters()} for layer in old.net])
    save({"optimizer": optimizer, "model": old if model_is_saved else None}, tmp_path / "last")
    reordered = torch.optim.Adam([{"params": [layer.bias, layer.weight]} for layer in new.net])
    load({"optimizer": reordered}, tmp_path / "last")
    for before, after in zip(old.net.parameters(), new.net.parameters(), strict=True):
        assert_same(reordered.state[after], optimizer.state[before])
    swapped = torch.optim.Adam([{"params": layer.parameters()} for layer in new.net[::-1]])
    with pytest.raises(CheckpointError, match="is in another group"):
        load({"optimizer": swapped}, tmp_path / "last")


@pytest.mark.parametrize("named_in", ["state", "optimizer"])
def test_parameters_of_no_module_are_paired_by_their_names(tmp_path, named_in):
    def state(order):
        named = {name: nn.Parameter(torch.ones(3)) for name in order}
        optimizer = stepped(named.items() if named_in == "optimizer" else named.values())
        return {"optimizer": optimizer, **(named if named_in == "state" else {})}, named

    (old, before), (new, after) = state("ab"), state("ba")
    save(old, tmp_path / "last")
    load(new, tmp_path / "last")
    for name in "ab":
        assert_same(new["optimizer"].state[after[name]], old["optimizer"].state[before[name]])


def test_parameters_without_names_must_have_the_saved_shapes(tmp_path):
    def optimizer(*shapes):
        return torch.optim.SGD([nn.Parameter(torch.ones(shape)) for shape in shapes], lr=1)

    save({"optimizer": optimizer(2, 3)}, tmp_path / "last")
    load({"optimizer": optimizer(2, 3)}, tmp_path / "last")
    with pytest.raises(CheckpointError, match=r"has shape \(3,\), but the saved one in its place, 0, has \(2,\)"):
        load({"optimizer": optimizer(3, 2)}, tmp_path / "last")
    with pytest.raises(CheckpointError, match=r"has shape \(3, 2\), but .* has \(2, 3\)"):
        load({"optimizer": optimizer((3, 2), 2)}, Path(__file__).parent / "data" / "v1" / "sharded")


@pytest.mark.parametrize("wrapper", ["ddp", "fsdp1", "fsdp2"])
@on_ranks()
def test_a_loader_that_raises_on_one_rank_leaves_every_rank_as_it_was(wrapper):
    def refuse(*_):
        if rank() == 1:
            raise ValueError("not mine")

    save(train(build(wrapper), 4), "last")
    expected = local(train(build(wrapper, start=50), 3))
    for culprit in ("model", "optimizer"):
        state = train(build(wrapper, start=50), 1)
        net = next(each for each in state["model"].modules() if isinstance(each, Net))
        (net if culprit == "model" else state[culprit]).register_load_state_dict_post_hook(refuse)
        with pytest.raises(CheckpointError, match=rf'rank 1: state\["{culprit}"\] does not take .* not mine'):
            load(state, "last")
        assert net.calls == 1
        assert_same(local(train(state, 2)), expected)


class Stamped(nn.Linear):
    def _save_to_state_dict(self, destination, prefix, keep_vars):
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination[f"{prefix}norm"] = self.weight.detach().norm()


class Forgetful(Stamped):
    def _load_from_state_dict(self, *arguments):
        super()._load_from_state_dict(*arguments)


def test_an_entry_that_nothing_would_load_is_refused_before_the_first_step(tmp_path):
    for call in (preflight, save):
        with pytest.raises(CheckpointError, match=r"it saves 0\.norm, and has nothing that would load"):
            call({"model": nn.Sequential(Stamped(2, 2))}, tmp_path / "last")
    with pytest.raises(CheckpointError, match="it saves norm, and does not load"):
        preflight({"model": Forgetful(2, 2)}, tmp_path)


def test_a_module_may_rename_its_entries_and_leave_some_out(tmp_path):
    def adapter():
        model = nn.Linear(2, 2)
        model.register_state_dict_post_hook(lambda _, state, *__: state.update(kernel=state.pop("weight")))
        model.register_state_dict_post_hook(lambda _, state, *__: state.__delitem__("bias"))
        return model

    old, new = adapter(), adapter()
    save({"model": old}, tmp_path / "last")
    load({"model": new}, tmp_path / "last")
    assert torch.equal(old.weight, new.weight) and not torch.equal(old.bias, new.bias)


def prepared_for_quantization(model):
    model.qconfig = torch.ao.quantization.get_default_qat_qconfig()
    return torch.ao.quantization.prepare_qat(model)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "change",
    [
        torch.jit.script,
        torch.fx.symbolic_trace,
        torch.ao.quantization.quantize_dynamic,
        prepared_for_quantization,
        lambda model: nn.utils.spectral_norm(model[0]),
        lambda model: torch.optim.swa_utils.AveragedModel(model),
    ],
)
def test_torchs_own_ways_to_save_a_module_are_not_refused(tmp_path, change):
    old, new = (change(nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))) for _ in range(2))
    old(x := torch.randn(5, 4))
    preflight({"model": old}, tmp_path)
    save({"model": old}, tmp_path / "last")
    load({"model": new}, tmp_path / "last")
    assert torch.equal(old.eval()(x), new.eval()(x))


def test_a_lazy_module_and_its_optimizer(tmp_path):
    old, new = nn.LazyLinear(2), nn.LazyLinear(2)
    old(torch.ones(3))
    save({"model": old, "optimizer": (optimizer := stepped(old.parameters()))}, tmp_path / "last")
    load(state := {"model": new, "optimizer": torch.optim.Adam(new.parameters())}, tmp_path / "last")
    assert_same(local([new, state["optimizer"]]), local([old, optimizer]))


def test_a_set_is_restored_in_place(tmp_path):
    save({"seen": {1, 2}}, tmp_path / "last")
    load({"seen": (seen := {3})}, tmp_path / "last")
    assert seen == {1, 2}


@on_ranks()
def test_a_running_norm_comes_back_as_a_dtensor():
    from torch.distributed.tensor import DTensor, Replicate

    old, new = train(build("fsdp2"), 1), build("fsdp2", start=50)
    norm = old["model"].scale.detach().norm().redistribute(placements=[Replicate()])
    old["norm"] = old["optimizer"].state[old["model"].scale]["norm"] = norm
    save(old, "last")
    load(new := {**new, "norm": None}, "last")
    for loaded in (new["norm"], new["optimizer"].state[new["model"].scale]["norm"]):
        assert isinstance(loaded, DTensor) and loaded.to_local() == norm.to_local()


def averaged(wrapper):
    model = build(wrapper)["model"]
    return {"model": model, "average": [parameter.detach().clone() for parameter in model.parameters()]}


def save_slices():
    for wrapper in ("fsdp1", "fsdp1-orig"):
        save(averaged(wrapper), wrapper)
        load(state := averaged(wrapper), wrapper)
        assert_same(local(state), local(averaged(wrapper)))
        with pytest.raises(CheckpointError, match="slice of an FSDP1 model"):
            load({"model": fsdp2(Net().to(device())), "average": None}, wrapper)


def refuse_slices():
    for wrapper in ("fsdp1", "fsdp1-orig"):
        with pytest.raises(CheckpointError, match=r'state\["average"\].*slice of an FSDP1 model on 2 ranks'):
            load(averaged(wrapper), wrapper)


def test_copies_of_fsdp1s_slices_load_only_where_they_fit(tmp_path):
    succeed(save_slices, tmp_path, ranks=2)
    succeed(refuse_slices, tmp_path, ranks=3)


def tuned(*names):
    model = nn.ModuleDict({name: nn.Linear(2, 2) for name in names})
    groups = [{"params": model[name].parameters(), "lr": random.random()} for name in names]
    optimizer = torch.optim.Adam(groups)
    sum(parameter.square().sum() for parameter in model.parameters()).backward()
    optimizer.step()
    return {"model": model, "optimizer": optimizer}


def test_without_strict_what_is_missing_keeps_its_value_and_is_reported(tmp_path):
    saved, state = tuned("old", "body"), tuned("body", "head")
    save({**saved, "extra": {"n": 1}, "teacher": nn.Linear(1, 1)}, tmp_path / "last")
    state |= {"epoch": 4, "extra": {"n": 0, "critic": nn.Linear(1, 1)}}

    def part(holder, name):
        layer, optimizer = holder["model"][name], holder["optimizer"]
        rate = next(group["lr"] for group in optimizer.param_groups if group["params"][0] is layer.weight)
        return local([layer, optimizer.state[layer.weight], rate])

    head = part(state, "head")
    with pytest.raises(CheckpointError, match="lacks"):
        load(state, tmp_path / "last")
    report = load(state, tmp_path / "last", strict=False)
    assert_same([part(state, "body"), part(state, "head")], [part(saved, "body"), head])
    assert (state["epoch"], state["extra"]["n"], len(state["optimizer"].state)) == (4, 1, 4)

    def paths(layer):
        starts = ('state["model"]', 'state["optimizer"]["state"]')
        return {f'{start}["{layer}.{name}"]' for start in starts for name in ("weight", "bias")}

    assert set(report.missing) == {'state["epoch"]', 'state["extra"]["critic"]', *paths("head")}
    assert set(report.unexpected) == {'state["teacher"]', *paths("old")}
    assert report.loaded[1:] == ['state["model"]["body.bias"]', 'state["optimizer"]', 'state["extra"]["n"]']
    assert str(report).startswith('4 loaded, 6 missing (state["epoch"], ')


@pytest.mark.parametrize(
    ("state", "words"),
    [
        (lambda: {"net": nn.Linear(2, 2), "epoch": 0}, "nothing in the state"),
        (lambda: {"model": nn.Sequential(nn.Linear(2, 2)), "step": 0}, "lacks 0.weight"),
        (lambda: {"model": nn.Linear(2, 3), "step": 0}, "its shape is"),
    ],
)
def test_without_strict_a_load_that_matches_nothing_or_a_wrong_shape_is_refused(tmp_path, state, words):
    save({"model": nn.Linear(2, 2), "step": 1}, tmp_path / "last")
    before = local(state := state())
    with pytest.raises(CheckpointError, match=words):
        load(state, tmp_path / "last", strict=False)
    assert_same(local(state), before)


@on_ranks()
def test_a_model_on_the_meta_device_resumes_exactly():
    state = train(build("fsdp2"), 2)
    save(state, "last")
    expected = local(train(state, 2))
    with torch.device("meta"):
        model = Net()
    optimizer = torch.optim.AdamW(fsdp2(model).parameters())
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [])
    resumed = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
    with pytest.raises(CheckpointError, match="it is a module"):
        load({**resumed, "step": nn.Linear(1, 1)}, "last")
    assert all(tensor.is_meta for tensor in (*model.parameters(), *model.buffers()))
    load(resumed, "last")
    assert model.head.weight is model.embed.weight and model.scale.device == device()
    assert_same(local(train(resumed, 2)), expected)


def test_nothing_on_the_meta_device_is_left_without_values(tmp_path):
    save({"model": (saved := nn.Linear(2, 2))}, tmp_path / "last")
    model = nn.Linear(2, 2, device="meta")
    optimizer = torch.optim.SGD(model.parameters())
    model.register_buffer("table", torch.ones(2, device="meta"), persistent=False)
    with pytest.raises(CheckpointError, match="table would be left without values"):
        load({"model": model}, tmp_path / "last")
    model.table = torch.ones(2)
    load({"model": model}, tmp_path / "last")
    assert_same(local(model), [*local(saved), torch.ones(2)])
    assert optimizer.param_groups[0]["params"][0] is model.weight
    optimizer = torch.optim.SGD((model := nn.Linear(2, 2, device="meta")).parameters())
    with pytest.raises(CheckpointError, match="build the optimizer after"):
        load({"model": model.to_empty(device="cpu"), "optimizer": optimizer}, tmp_path / "last", strict=False)
