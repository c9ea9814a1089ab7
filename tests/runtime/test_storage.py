"""Paths, damage and versions, in one process."""

import json
import os
import pickle
import random
import shutil
import stat
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch import nn

from fsdplint.runtime import CheckpointError, CheckpointWarning, load, save
from fsdplint_runtime.errors import Damaged
from fsdplint_runtime.storage import disk
from tests.runtime.training import assert_same, local

SAMPLES = Path(__file__).parent / "data"


@pytest.fixture(params=["sharded", "full"])
def format(request):
    return request.param


@pytest.fixture
def last(tmp_path, format):
    save({"model": nn.Linear(30, 30), "step": 1}, tmp_path / "last", format=format)
    return tmp_path / "last"


def files(path):
    return sorted(path.iterdir()) if path.is_dir() else [path]


def refused(path, words, damage=True):
    state = {"model": nn.Linear(30, 30), "step": 0}
    before = local(state)
    with pytest.raises(CheckpointError) as raised:
        load(state, path)
    assert words in str(raised.value)
    assert damage is None or isinstance(raised.value, Damaged) == damage, raised.value
    assert_same(local(state), before)


def step(path):
    state = {"step": None}
    load(state, path)
    return state["step"]


def test_a_flipped_bit_anywhere_is_refused(last):
    chance = random.Random(0)
    for file in files(last):
        sound = file.read_bytes()
        edges = [*range(8), *range(len(sound) - 50, len(sound))]
        for position in edges + chance.sample(range(len(sound)), 60):
            flipped = bytearray(sound)
            flipped[position] ^= 1 << chance.randrange(8)
            file.write_bytes(flipped)
            refused(last, str(file), damage=None if file.suffix == ".json" else True)  # its version may have grown
        file.write_bytes(sound)


def test_a_flipped_bit_is_refused_in_large_tensors_whether_they_are_read_or_not(tmp_path):
    last = tmp_path / "last"
    save({"model": nn.Linear(30, 30), "step": 1, "large": [torch.rand(99_999) for _ in range(3)]}, last)
    file = next(last.glob("*.distcp"))
    sound = file.read_bytes()
    for position in range(5, len(sound), len(sound) // 20):
        file.write_bytes(sound[:position] + bytes([sound[position] ^ 4]) + sound[position + 1 :])
        for state in ({"model": nn.Linear(30, 30)}, {"large": None}, {"model": nn.Linear(3, 3)}):
            with pytest.raises(Damaged, match=file.name):
                load(state, last)


def test_a_cut_grown_or_missing_file_is_refused(last):
    for file in files(last):
        sound = file.read_bytes()
        for content in (b"", sound[: len(sound) // 2], sound[:-1], sound[:-23], sound + b"\0"):
            file.write_bytes(content)
            refused(last, str(file))
        file.unlink()
        refused(last, str(file), damage=file != last)
        file.write_bytes(sound)


@pytest.mark.parametrize("torch_computes_crcs", [True, False])
def test_large_values_and_views_have_the_documented_checksum(tmp_path, format, torch_computes_crcs):
    state, last = {"a": torch.rand(3_000_001), "b": torch.rand(99, 999)[7:], "c": "x" * 99_999}, tmp_path / "last"
    torch.serialization.set_crc32_options(torch_computes_crcs)
    try:
        save(state, last, format=format)
    finally:
        torch.serialization.set_crc32_options(True)
    if format == "full":
        data = last.read_bytes()
        assert data[-23:] == b"fsdplint crc32 %08x" % zlib.crc32(data[:-25] + bytes(2))
    else:
        for name, entry in json.loads((last / "fsdplint.json").read_text())["files"].items():
            assert int(entry["crc32"], 16) == zlib.crc32((last / name).read_bytes())
    loaded = {}
    load(loaded, last)
    assert_same(loaded, state)


def test_a_shard_of_another_save_is_refused(tmp_path):
    for name in "ab":
        save({"model": nn.Linear(30, 30), "step": 1}, tmp_path / name)
    shutil.copy(*(next((tmp_path / name).glob("*.distcp")) for name in "ab"))
    refused(tmp_path / "b", "_0.distcp is damaged")


def test_a_newer_version_is_refused(last):
    if last.is_dir():
        file = last / "fsdplint.json"
        file.write_text(json.dumps({**json.loads(file.read_text()), "version": 3}))
    else:
        content = torch.load(last)
        content["__fsdplint__"]["version"] = 3
        torch.save(content, last)
    refused(last, "format version 3", damage=False)


def test_a_file_that_stock_torch_saved_again_loads_and_is_still_checked(tmp_path):
    model, file = nn.Linear(30, 30), tmp_path / "last"
    save({"model": model, "step": 1}, file, format="full")
    torch.save({**torch.load(file), "step": 2}, file)
    with pytest.warns(CheckpointWarning):
        assert step(file) == 2
    weights = model.weight.detach().numpy().tobytes()
    file.write_bytes(file.read_bytes().replace(weights, weights[::-1]))
    refused(file, "damaged")


class Planted:
    def __init__(self, mark):
        self.mark = mark

    def __reduce__(self):
        return os.mkdir, (str(self.mark),)


def test_no_pickled_code_is_run_even_with_sound_checksums(last, tmp_path):
    mark = tmp_path / "ran"
    if last.is_dir():
        data = pickle.dumps(Planted(mark))
        (last / ".metadata").write_bytes(data)
        manifest = json.loads((last / "fsdplint.json").read_text())
        del manifest["checksum"]
        manifest["files"][".metadata"] = {"size": len(data), "crc32": f"{zlib.crc32(data):08x}"}
        manifest["checksum"] = f"{zlib.crc32(json.dumps(manifest, sort_keys=True).encode()):08x}"
        (last / "fsdplint.json").write_text(json.dumps(manifest))
    else:
        torch.save({**torch.load(last), "step": Planted(mark)}, last)
    refused(last, "mkdir" if last.is_dir() else "runs no pickled code", damage=last.is_dir())
    assert not mark.exists()


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_what_is_no_checkpoint_is_named_and_a_stock_one_is_replaced(tmp_path):
    dcp.save({"step": 1}, checkpoint_id=tmp_path / "folder")
    (tmp_path / "text").write_text("hello")
    np.savez(tmp_path / "arrays.npz", np.ones(3))
    refused(tmp_path / "text", "not a checkpoint", damage=False)
    refused(tmp_path / "arrays.npz", "not a checkpoint", damage=False)
    assert step(tmp_path / "folder") == 1
    save({"step": 2}, tmp_path / "folder")
    assert step(tmp_path / "folder") == 2


@pytest.mark.parametrize("names", [["notes.txt"], [".metadata", "notes.txt"], ["step-1/fsdplint.json"]])
def test_a_directory_that_is_no_checkpoint_is_left_alone(tmp_path, format, names):
    for name in names:
        (tmp_path / "work" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "work" / name).write_text("mine")
    with pytest.raises(CheckpointError, match="not a checkpoint"):
        save({}, tmp_path / "work", format=format)
    assert all((tmp_path / "work" / name).read_text() == "mine" for name in names)
    assert os.listdir(tmp_path) == ["work"]


def test_files_added_to_a_checkpoint_outlive_it(tmp_path):
    last = tmp_path / "last"
    save({"step": 1}, last)
    (last / "tokenizer").mkdir()
    (last / "tokenizer" / "vocab").write_text("words")
    (last / "config").symlink_to("elsewhere")
    save({"step": 2}, last)
    with pytest.raises(CheckpointError, match="config, tokenizer"):
        save({"step": 3}, last, format="full")
    assert (step(last), (last / "tokenizer" / "vocab").read_text()) == (2, "words")
    assert os.readlink(last / "config") == "elsewhere"


def test_formats_replace_each_other_through_a_link_and_keep_the_mode(tmp_path):
    real, link = tmp_path / "a" / "b" / "real", tmp_path / "latest"
    link.symlink_to(real)
    for name in "xy":
        (tmp_path / name).touch()
    if not disk.exchange(tmp_path / "x", tmp_path / "y"):
        pytest.skip("this file system cannot exchange two names")
    for number, format in enumerate(["sharded", "full", "full", "sharded", "sharded"]):
        save({"step": number}, link, format=format)
        assert step(real) == number and link.is_symlink()
        assert os.listdir(real.parent) == ["real"]
        if number in (2, 4):
            assert stat.S_IMODE(real.stat().st_mode) == 0o700
        real.chmod(0o700)


def test_a_change_of_format_is_refused_where_it_would_take_two_steps(last, format, monkeypatch):
    monkeypatch.setattr(disk, "exchange", lambda *_: False)
    with pytest.raises(CheckpointError, match="Save under another name"):
        save({"step": 2}, last, format={"sharded": "full", "full": "sharded"}[format])
    assert os.listdir(last.parent) == ["last"]
    with pytest.warns(CheckpointWarning):
        assert step(last) == 1


def test_the_files_of_a_checkpoint_keep_their_modes(tmp_path):
    def modes():
        return {file.suffix or file.name: stat.S_IMODE(file.stat().st_mode) for file in files(tmp_path / "last")}

    save({"step": 1}, tmp_path / "last")
    for file, mode in zip(files(tmp_path / "last"), (0o640, 0o600, 0o660), strict=True):
        file.chmod(mode)
    save({"step": 2}, tmp_path / "last")
    assert modes() == {".metadata": 0o640, ".distcp": 0o600, ".json": 0o660}


def test_only_a_checkpoint_is_replaced(tmp_path, format):
    data, archive = tmp_path / "train.jsonl", tmp_path / "arrays.npz"
    data.write_text('{"text": "my data"}\n')
    np.savez(archive, np.ones(3))
    for file in (data, archive):
        before = file.read_bytes()
        with pytest.raises(CheckpointError, match="exists and is not a checkpoint"):
            save({"step": 1}, file, format=format)
        assert file.read_bytes() == before


@pytest.mark.parametrize("kind", ["stock", "legacy", "cut", "empty", "empty directory"])
def test_what_a_job_has_left_at_its_path_is_replaced(tmp_path, kind):
    file = tmp_path / "last.pt"
    torch.save({"weight": torch.ones(999)}, file, _use_new_zipfile_serialization=kind != "legacy")
    file.write_bytes(file.read_bytes()[: {"cut": 2000, "empty": 0}.get(kind)])
    if kind == "empty directory":
        file.unlink()
        file.mkdir()
    save({"step": 1}, file, format="full")
    assert step(file) == 1


def test_what_a_killed_save_of_version_1_set_aside_is_loaded_and_never_deleted(tmp_path):
    aside = shutil.copytree(SAMPLES / "v1" / "sharded", tmp_path / ".last.fsdplint-old")
    state = {"position": None}
    with pytest.warns(CheckpointWarning):
        load(state, tmp_path / "last")
    assert state["position"] == 10
    with pytest.warns(CheckpointWarning, match="left an earlier checkpoint"):
        save({"step": 1}, tmp_path / "last")
    assert len(files(aside)) == 4


def test_a_checkpoint_of_version_1_is_replaced_whole(tmp_path):
    last = shutil.copytree(SAMPLES / "v1" / "sharded", tmp_path / "last")
    save({"step": 1}, last)
    assert step(last) == 1 and len(files(last)) == 3


def test_every_file_and_directory_is_synced_when_complete(tmp_path, monkeypatch, format):
    synced, fsync = {}, os.fsync

    def record(descriptor):
        status = os.fstat(descriptor)
        synced[status.st_ino] = status.st_size, (tmp_path / "new" / "last").exists()
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", record)
    last = tmp_path / "new" / "last"
    save({"model": nn.Linear(2, 2)}, last, format=format)
    for path in {last, *files(last)}:
        assert synced[path.stat().st_ino] == (path.stat().st_size, False)
    assert synced[last.parent.stat().st_ino][1]
    assert tmp_path.stat().st_ino in synced


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (({}, "last", "zip"), "unknown format 'zip'"),
        ((nn.Linear(1, 1), "last"), "must be a dict"),
        (({"__fsdplint__": 1}, "last"), "reserved"),
        (({}, None), "the path must be"),
        (({}, "."), "working directory"),
    ],
)
def test_bad_arguments(tmp_path, monkeypatch, arguments, words):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CheckpointError, match=words):
        save(*arguments)
    assert os.listdir() == []


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
@pytest.mark.parametrize("version", ["v1", "v2"])
def test_stock_torch_reads_every_version(version):
    state = {"model": nn.Linear(3, 2).state_dict(), "position": 0}
    dcp.load(state, checkpoint_id=SAMPLES / version / "sharded")
    for loaded in (state, torch.load(SAMPLES / version / "full.pt", weights_only=True)):
        assert loaded["model"]["weight"].tolist() == [[-0.5, 0.5, 1.5], [2.5, 3.5, 4.5]] and loaded["position"] == 10


@pytest.mark.parametrize("name", ["v1/sharded", "v1/full.pt", "v2/sharded", "v2/full.pt"])
def test_every_version_still_loads(name):
    """The samples were saved by two FSDP1 ranks, after one step on a gradient of ones."""
    model = nn.Linear(3, 2)
    state = {"model": model, "optimizer": torch.optim.SGD(model.parameters(), lr=1, momentum=0.5)}
    with pytest.warns(CheckpointWarning, match=r'state\["position"\]'):
        load(state, SAMPLES / name)
    assert model.weight.tolist() == [[-0.5, 0.5, 1.5], [2.5, 3.5, 4.5]]
    assert state["optimizer"].state[model.bias]["momentum_buffer"].tolist() == [1, 1]
    assert state["optimizer"].param_groups[0]["lr"] == 0.5
    assert (state["position"], state["out"], state["losses"]) == (10, Path("runs/a"), {1: 0.25})
