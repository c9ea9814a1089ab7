"""`load` reads what `dcp.save`, `torch.save` and safetensors wrote."""

import argparse
import collections
import json
import random
import shutil
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict

from fsdplint.runtime import CheckpointError, CheckpointWarning, load, sanitize, save
from fsdplint_runtime.errors import Damaged
from tests import s3
from tests.runtime.jobs import device, on_ranks, rank, succeed
from tests.runtime.test_preflight import AppState
from tests.runtime.training import WRAPPERS, Net, assert_same, local, seed, train

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
stock_copes = pytest.mark.skipif(
    torch.__version__ < "2.7", reason="its own getter fails on an empty shard, and its setter on an unused parameter"
)


def started(wrapper="plain", start=0):
    """Without BatchNorm's statistics, of which stock savers keep only one rank's, and in a layout that they take."""
    seed(start)
    model = WRAPPERS[wrapper](Net().to(device(), memory_format=torch.contiguous_format))
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.05)
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [1, 3], 0.5)
    state = {"model": model, "optimizer": optimizer, "scheduler": scheduler, "step": 0, "losses": {}, "log": []}
    seed(start + 1 + rank())
    for module in state["model"].modules():
        module.train(not isinstance(module, nn.BatchNorm1d))
    return state


def continued(state):
    seed(9 + rank())
    return sanitize({key: train(state, 1)[key] for key in ("model", "optimizer", "scheduler", "step")})


def stock_state(state, **options):
    weights, moments = get_state_dict(state["model"], state["optimizer"], options=StateDictOptions(**options))
    rest = {key: state[key] for key in ("step", "losses", "log")}
    return {"model": weights, "optimizer": moments, "scheduler": state["scheduler"].state_dict(), **rest}


def numbers(state):
    """What does not depend on the wrapper."""
    whole = sanitize({key: state[key] for key in ("model", "optimizer", "scheduler", "step")})
    moments = {name: dict(entry) for name, entry in whole["optimizer"]["state"].items() if name != "unused"}
    return dict(whole["model"]), moments, whole["optimizer"]["param_groups"][0]["lr"], whole["scheduler"], whole["step"]


@stock_copes
@on_ranks()
def test_stock_dcp_resumes_exactly_and_loads_into_other_wrappers():
    for wrapper, other in (("fsdp2", "ddp"), ("fsdp1-orig", "fsdp2"), ("ddp", "fsdp1-orig"), ("fsdp1", "fsdp2")):
        state = train(started(wrapper), 2)
        dcp.save(stock_state(state), checkpoint_id=wrapper)
        resumed, moved = started(wrapper, 5), started(other, 6)
        for each in (resumed, moved):
            report = load(each, wrapper)
            assert (report.missing, report.unexpected) == ([], [])
            assert_same(numbers(each), numbers(state))
        assert resumed["scheduler"].milestones == collections.Counter([1, 3])
        assert list(resumed["losses"]) == [1, 2] and len(resumed["log"]) == 2
        assert_same(continued(resumed), continued(state))


def save_in_other_forms():
    state = train(started("fsdp2"), 2)
    dcp.save({"app": AppState(state), "scheduler": state["scheduler"], "step": 2}, checkpoint_id="objects")
    flat = stock_state(state, flatten_optimizer_state_dict=True)
    dcp.save({**flat.pop("model"), **flat}, checkpoint_id="flat")
    dcp.save({**stock_state(state), "optimizer": state["optimizer"].state_dict()}, checkpoint_id="numbered")
    expected = numbers(state)
    if rank() == 0:
        torch.save(expected, "expected.pt")


def load_the_other_forms():
    expected = torch.load("expected.pt")
    for name, app in (("objects", AppState), ("objects", None), ("flat", None), ("numbered", None)):
        state = started("fsdp2", 5)
        asked = {key: state[key] for key in ("model", "optimizer", "scheduler", "step")}
        if name == "objects":
            parts = {"model": asked.pop("model"), "optim": asked.pop("optimizer")}
            asked["app"] = app(state) if app else parts
        load(asked, name)
        assert_same(numbers({**state, "step": asked["step"]}), expected)


@stock_copes
def test_stateful_objects_and_flattened_states_load_into_another_world_size(tmp_path):
    succeed(save_in_other_forms, tmp_path, ranks=2)
    succeed(load_the_other_forms, tmp_path, ranks=3)


def test_what_dcp_leaves_out_comes_back(tmp_path):
    def made():
        model = nn.Linear(2, 2)
        optimizer = torch.optim.SGD(model.parameters(), lr=1)
        rates = torch.optim.lr_scheduler
        parts = [rates.LambdaLR(optimizer, lambda _: 0.5), rates.MultiStepLR(optimizer, [2])]
        scheduler, scaler = rates.SequentialLR(optimizer, parts, [1]), torch.amp.GradScaler(enabled=False)
        return {"model": model, "optimizer": optimizer, "scheduler": scheduler, "scaler": scaler, "best": {}}

    state, resumed = made(), made()
    for _ in range(2):
        state["optimizer"].step()
        state["scheduler"].step()
    dcp.save({**state, "seen": {0.5: 1, "7": [{}, {"a": 2}]}}, checkpoint_id=tmp_path)
    resumed["seen"] = {0.5: 0, "7": None}
    load(resumed, tmp_path)
    assert resumed.pop("seen") == {0.5: 1, "7": [{}, {"a": 2}]}
    assert_same(local(resumed), local(state))


@on_ranks()
def test_a_torch_file_loads_into_any_wrapper():
    state = train(started("ddp-compiled"), 2)
    if rank() == 0:
        content = {key: value.state_dict() if hasattr(value, "state_dict") else value for key, value in state.items()}
        assert "_orig_mod.module.layers.0._orig_mod.up.weight" in content["model"]
        torch.save(content, "all.pt")
        torch.save(content["model"], "bare.pt")
    dist.barrier()
    for wrapper in ("plain", "fsdp2-checkpointed-compiled", "fsdp1", "fsdp1-orig", "ddp-compiled"):
        resumed, model = started(wrapper, 5), started(wrapper, 6)["model"]
        load(resumed, "all.pt")
        assert_same(numbers(resumed), numbers(state))
        load({"net": model}, "bare.pt")
        assert_same(dict(sanitize({"net": model})["net"]), numbers(state)[0])
    assert_same(continued(resumed), continued(state))


@on_ranks()
def test_a_file_with_one_ranks_part_is_refused():
    sharded, flat = train(started("fsdp2"), 1), train(started("fsdp1-orig"), 1)
    files = {
        "DTensors": {"model": sharded["model"].state_dict()},
        "flat shard": {"model": Net().state_dict(), "optimizer": flat["optimizer"].state_dict()},
        "flat parameters": {"model": {"_flat_param": torch.ones(9)}},
    }
    for words, content in files.items():
        if rank() == 0:
            torch.save(content, "part.pt")
        dist.barrier()
        with pytest.raises(CheckpointError, match=words):
            load({key: sharded[key] for key in content}, "part.pt")


def test_pickled_objects_are_named_and_refused_only_where_they_are_needed(tmp_path):
    content = {"model": nn.Linear(2, 2).state_dict(), "args": argparse.Namespace(lr=1), "step": 3}
    torch.save(content, tmp_path / "file")
    dcp.save(content, checkpoint_id=tmp_path / "folder")
    for name in ("file", "folder"):
        with pytest.raises(CheckpointError, match=r"\(argparse.Namespace\).*add_safe_globals") as raised:
            load({"args": None}, tmp_path / name)
        assert not isinstance(raised.value, Damaged)
        with torch.serialization.safe_globals([argparse.Namespace]), pytest.warns(CheckpointWarning, match="model"):
            load(state := {"args": None}, tmp_path / name)
        assert state == {"args": content["args"], "step": 3}
    report = load({"model": nn.Linear(2, 2)}, tmp_path / "folder", strict=False)
    assert sorted(report.unexpected) == ['state["args"]', 'state["step"]']


def test_another_optimizers_state_and_a_second_module_are_refused(tmp_path):
    model = nn.Linear(2, 2)
    torch.save({"optimizer": torch.optim.SGD(model.parameters()).state_dict()}, tmp_path / "sgd.pt")
    torch.save(model.state_dict(), tmp_path / "bare.pt")
    with pytest.raises(CheckpointError, match="another optimizer than Adam"):
        load({"optimizer": torch.optim.Adam(model.parameters())}, tmp_path / "sgd.pt")
    with pytest.raises(CheckpointError, match="weights of one module"):
        load({"model": model, "teacher": nn.Linear(2, 2)}, tmp_path / "bare.pt")


def odd_model():
    model = nn.Sequential(nn.Conv2d(3, 40, 9).to(memory_format=torch.channels_last), nn.Linear(5, 5), nn.Linear(5, 5))
    model[2].weight = model[1].weight
    model.module = nn.Linear(2, 2).bfloat16()
    model.register_buffer("view", torch.rand(9, 9)[2:, 1::2].T)
    model.register_buffer("count", torch.randint(99, ()))
    model.register_buffer("nothing", torch.ones(0, 3))
    return model


def written(model, folder, kind):
    path, weights = folder / kind, model.state_dict()
    if kind == "dcp":
        dcp.save({"model": weights}, checkpoint_id=path)
    elif kind in ("file", "old file"):
        torch.save(weights, path, _use_new_zipfile_serialization=kind == "file")
    elif kind in ("sharded", "full"):
        save({"model": model}, path, format=kind)
    else:
        safetensors = pytest.importorskip("safetensors.torch")
        weights = {name: held.contiguous() for name, held in weights.items() if name != "2.weight"}
        homes = {name: f"model-0000{1 + index % 2}-of-00002.safetensors" for index, name in enumerate(weights)}
        if kind == "safetensors":
            safetensors.save_file(weights, path)
            return path
        path.mkdir()
        for file in set(homes.values()):
            safetensors.save_file({name: weights[name] for name in homes if homes[name] == file}, path / file)
        if kind == "indexed":
            (path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))
    return path


KINDS = ["dcp", "file", "old file", "safetensors", "indexed", "numbered"]


def files(path):
    return sorted(path.iterdir()) if path.is_dir() else [path]


@pytest.mark.parametrize("kind", KINDS)
def test_every_format_loads_and_names_a_cut_or_missing_file(tmp_path, kind):
    model, other = odd_model(), odd_model()
    path, before = written(model, tmp_path, kind), local(other)
    for file in files(path):
        sound = file.read_bytes()
        for content in (b"", sound[: len(sound) // 2], sound[:-2]):
            file.write_bytes(content)
            with pytest.raises(Damaged, match=file.name):
                load({"model": other}, path)
        if path.is_dir() and file.suffix != ".json":
            file.unlink()
            with pytest.raises(Damaged, match=f"{file.name} is missing"):
                load({"model": other}, path)
        file.write_bytes(sound)
    assert_same(local(other), before)
    assert len(load({"model": other}, path).loaded) == len(model.state_dict())
    assert_same(local(other), local(model))
    assert other[2].weight is other[1].weight


def twins():
    return nn.Sequential(nn.Linear(20, 20), nn.Linear(20, 20))


@pytest.mark.parametrize("kind", ["dcp", "file"])
def test_no_flipped_bit_reaches_the_model(tmp_path, kind):
    """A bit in the padding or a time stamp changes nothing."""
    model, chance, refusals = twins(), random.Random(0), 0
    file = files(path := written(model, tmp_path, kind))[-1]
    sound = file.read_bytes()
    for position in chance.sample(range(len(sound)), 200):
        flipped = bytearray(sound)
        flipped[position] ^= 1 << chance.randrange(8)
        file.write_bytes(flipped)
        try:
            load({"model": (other := twins())}, path)
        except Damaged:
            refusals += 1
        else:
            assert_same(local(other), local(model))
    assert refusals > 80


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_guard_directory_without_its_manifest_is_not_taken_for_stock_dcp(tmp_path, version):
    path = shutil.copytree(Path(__file__).parent / "data" / version / "sharded", tmp_path / "last")
    (path / "fsdplint.json").unlink()
    with pytest.raises(Damaged, match=r"fsdplint\.json is missing"):
        load({"model": nn.Linear(3, 2)}, path)


def test_a_sharded_checkpoint_is_downloaded_once(bucket):
    save({"model": nn.Sequential(nn.Linear(500, 500), nn.Linear(500, 500))}, f"{bucket}/last")
    s3.requests()
    load({"model": nn.Sequential(nn.Linear(500, 500), nn.Linear(500, 500))}, f"{bucket}/last")
    assert 2e6 < sum(size for request, size in s3.requests() if request.startswith("GET")) < 2.2e6


def test_every_format_loads_from_a_store_and_a_failed_request_is_no_damage(tmp_path, bucket):
    model = odd_model()
    for kind in ("dcp", "file", "safetensors", "indexed", "sharded", "full"):
        path = written(model, tmp_path, kind)
        for file in files(path):
            s3.filesystem().pipe(f"{bucket}/{file.relative_to(tmp_path)}", file.read_bytes())
        load({"model": (other := odd_model())}, f"{bucket}/{kind}")
        assert_same(local(other), local(model))
    for kind in ("dcp", "file", "indexed", "sharded"):
        s3.inject(s3.fault(f"GET .*/{kind}", status=403, skip=3))
        with pytest.raises(CheckpointError, match="cannot read") as raised:
            load({"model": odd_model()}, f"{bucket}/{kind}")
        assert not isinstance(raised.value, Damaged)


@on_ranks()
def test_pipeline_stages_take_their_parts_of_a_whole_model():
    def layers(start):
        seed(start)
        return nn.ModuleDict({str(index): nn.Linear(3, 3) for index in range(4)}).to(device())

    whole = layers(0)
    optimizer = torch.optim.Adam(whole.parameters())
    sum(parameter.square().sum() for parameter in whole.parameters()).backward()
    optimizer.step()
    for flat in (False, True):
        weights, moments = get_state_dict(whole, optimizer, options=StateDictOptions(flatten_optimizer_state_dict=flat))
        dcp.save({"model": weights, "optimizer": moments}, checkpoint_id=f"whole-{flat}")
        own = [nn.ModuleDict({name: layers(1)[name]}) for name in (str(rank()), str(rank() + 2))]
        optimizers = [torch.optim.Adam(stage.parameters()) for stage in own]
        report = load({"model": own, "optimizer": optimizers}, f"whole-{flat}")
        assert 'state["model"][1]["2.bias"]' in report.loaded and 'state["model"][1]["3.bias"]' in report.loaded
        for stage, resumed in zip(own, optimizers, strict=True):
            for name, parameter in stage.named_parameters():
                assert_same(local(resumed.state[parameter]), local(optimizer.state[whole.get_parameter(name)]))
    if rank() == 0:
        torch.save(whole.state_dict(), "bare.pt")
    dist.barrier()
    stage = nn.ModuleDict({name: layers(1)[name] for name in (str(rank()), str(rank() + 2))})
    load({"model": stage}, "bare.pt")
    assert_same(local(stage[str(rank())]), local(whole[str(rank())]))
