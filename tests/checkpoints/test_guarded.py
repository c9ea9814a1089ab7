"""The runtime guard's own checkpoints."""

import json
import zlib

import pytest
import torch

from tests.checkpoints.asking import entry, findings, flip, refusal, report


@pytest.mark.parametrize(("name", "kind"), [("sharded", "sharded"), ("full.pt", "full")])
def test_sound(guarded, name, kind):
    document = report(guarded / name)
    assert (document["format"], document["findings"]) == (f"fsdplint {kind} checkpoint", [])
    assert entry(document, "model", "weight")["shape"] == [8, 8]
    assert entry(document, "__fsdplint__")["value"] == "(format version 1, world size 2)"


@pytest.mark.parametrize(("name", "file"), [("sharded", "__1_0.distcp"), ("full.pt", "")])
def test_flipped_bit_in_tensor_data(guarded, copy, name, file):
    path = copy(guarded / name)
    flip(path / file)
    assert findings(path) == [("damaged-data", "model", "weight")]


@pytest.mark.parametrize(("name", "file"), [("sharded", "__1_0.distcp"), ("full.pt", "")])
def test_flipped_bit_that_only_the_guards_checksum_covers(guarded, copy, name, file):
    path = copy(guarded / name)
    flip(path / file, offset=10)  # the time in a zip header
    assert findings(path) == [("damaged-data", *filter(None, [file]))]


@pytest.mark.parametrize("file", ["__0_0.distcp", ".metadata", "fsdplint.json"])
def test_missing_file(guarded, copy, file):
    path = copy(guarded / "sharded")
    (path / file).unlink()
    assert findings(path) == [("missing-data", file)]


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
