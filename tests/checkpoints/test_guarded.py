"""The runtime guard's own checkpoints."""

import json
import shutil
import zlib

import pytest
import torch

from tests.checkpoints.asking import entry, findings, flip, refusal, report
from tests.ranks import ROOT


@pytest.mark.parametrize(("name", "kind"), [("sharded", "sharded"), ("full.pt", "full")])
def test_sound(guarded, name, kind):
    document = report(guarded / name)
    assert (document["format"], document["findings"]) == (f"fsdplint {kind} checkpoint", [])
    assert entry(document, "model", "weight")["shape"] == [8, 8]
    assert entry(document, "__fsdplint__")["value"] == "(format version 2, world size 2)"


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", ["sharded", "full.pt"])
def test_stored_samples_of_each_version(version, name):
    document = report(ROOT / "tests" / "runtime" / "data" / f"v{version}" / name)
    assert document["findings"] == []
    assert f"format version {version}" in entry(document, "__fsdplint__")["value"]


def data_file(path):
    return next(path.glob("__1_*.distcp")) if path.is_dir() else path


@pytest.mark.parametrize("name", ["sharded", "full.pt"])
def test_flipped_bit_in_tensor_data(guarded, copy, name):
    path = copy(guarded / name)
    flip(data_file(path))
    assert findings(path) == [("damaged-data", "model", "weight")]


@pytest.mark.parametrize("name", ["sharded", "full.pt"])
def test_flipped_bit_that_only_the_guards_checksum_covers(guarded, copy, name):
    path = copy(guarded / name)
    flip(data_file(path), offset=10)  # the time in a zip header
    assert findings(path) == [("damaged-data", data_file(path).name) if path.is_dir() else ("damaged-data",)]


@pytest.mark.parametrize("pattern", ["__0_*.distcp", ".metadata", "fsdplint.json"])
def test_missing_file(guarded, copy, pattern):
    [file] = copy(guarded / "sharded").glob(pattern)
    file.unlink()
    assert findings(file.parent) == [("missing-data", file.name)]


@pytest.mark.parametrize("name", ["sharded", "full.pt"])
def test_the_header_says_which_tensors_must_be_finite(guarded, name):
    masked = report(guarded / f"masked-{name}")
    assert (masked["findings"], masked["notes"]) == ([], [])
    [(code, *keys)] = findings(guarded / f"diverged-{name}")
    assert (code, keys[-1]) == ("FSDP113", "gate")


@pytest.mark.parametrize("old", ["v1", "v2"])
def test_a_save_that_was_killed_as_it_replaced_another(guarded, copy, old):
    path, new = copy(ROOT / "tests" / "runtime" / "data" / old / "sharded"), guarded / "sharded"
    before, pending = report(path)["contents"], path / "fsdplint.0123456789ab.json"
    for shard in new.glob("*.distcp"):
        shutil.copy(shard, path)
    pending.write_bytes((new / "fsdplint.json").read_bytes())
    assert (findings(path), report(path)["contents"]) == ([], before)
    shutil.copy(new / ".metadata", path)
    assert (findings(path), report(path)["contents"]) == ([], report(new)["contents"])
    flip(path / data_file(new).name, offset=10)
    assert findings(path) == [("damaged-data", data_file(new).name)]
    pending.unlink()
    assert ("damaged-data", ".metadata") in findings(path)


def test_edited_manifest(guarded, copy):
    manifest = copy(guarded / "sharded") / "fsdplint.json"
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "world_size": 3}))
    assert findings(manifest.parent) == [("damaged-data", "fsdplint.json")]


def test_newer_versions_get_no_verdict(guarded, copy):
    file = copy(guarded / "sharded") / "fsdplint.json"
    manifest = {**json.loads(file.read_text()), "version": 3}
    del manifest["checksum"]
    manifest["checksum"] = f"{zlib.crc32(json.dumps(manifest, sort_keys=True).encode()):08x}"
    file.write_text(json.dumps(manifest))
    assert "format version 3" in refusal(file.parent)

    full = copy(guarded / "full.pt")
    state = torch.load(full)
    state["__fsdplint__"]["version"] = 3
    torch.save(state, full)
    assert "format version 3" in refusal(full)


def test_a_swap_that_was_interrupted(guarded, copy):
    path = copy(guarded / "sharded")
    path.rename(path.with_name(".sharded.fsdplint-old"))
    assert ".sharded.fsdplint-old" in refusal(path)


@pytest.mark.parametrize("name", ["sharded", "full.pt"])
def test_slices_that_were_kept_for_each_rank_are_no_fault(guarded, name):
    assert findings(guarded / f"sliced-{name}") == [("FSDP305", "average")]
