"""Verdicts on what real ranks write."""

import shutil

import pytest

from tests.checkpoints.asking import MARK, entry, findings, flip, refusal, report

VERDICTS = {
    "fsdp2-full.pt": [],
    "flat-full.pt": [],
    "original-full.pt": [],
    "summoned.pt": [],
    "ddp.pt": [],
    "dcp": [],
    "dcp-no-collectives": [],
    "dcp-safetensors": [],
    "fsdp1-dcp": [],
    "hf-shards": [],
    "hf-consolidated": [],
    "nan-0.pt": [],
    "nan-1.pt": [("FSDP113", "2.weight")],
    "nan-dcp": [("FSDP113", "model", "2.weight")],
    "nan-dcp-safetensors": [("FSDP113", "model", "2.weight")],
    "nan-hf-shards": [("FSDP113", "2.weight")],
    "fsdp2-0.pt": [],
    "fsdp2-1.pt": [],
    "flat-rank1.pt": [],
    "fsdp2-shard.pt": [("FSDP105",)],
    "fsdp1-shard.pt": [("FSDP105",)],
    "fsdp1-0.pt": [("FSDP108", "fsdp1-0.pt")],
    "step0.pt": [("FSDP105",)],
    "fsdp2-optimizer-shard.pt": [("FSDP106",)],
    "flat-optimizer-shard.pt": [("FSDP106", "optimizer")],
    "original-optimizer-shard.pt": [("FSDP106", "optimizer")],
    "flat-inner.pt": [("FSDP107",)],
    "original-inner.pt": [("FSDP107",)],
    "flat-parameters.pt": [("FSDP107",), ("FSDP305",)],
    "original-parameters.pt": [("FSDP107",), ("FSDP305",)],
    "freed.pt": [("FSDP107",)],
    "ddp-prefix.pt": [("FSDP305",)],
    "compiled-prefix.pt": [("FSDP305",)],
    "dcp-objects": [("FSDP101", "nested", "net")],
    "hparams.pt": [("FSDP104", "hyper_parameters", "net")],
    "failed.pt": [("missing-data",)],
    "scattered0": [("missing-data", "__1_0.distcp")],
    "scattered1": [("missing-data", ".metadata")],
}


@pytest.mark.parametrize("name", VERDICTS)
def test_verdict(native, name):
    assert findings(native / name) == VERDICTS[name]


def test_a_shard_is_excused_only_while_the_other_ranks_have_theirs(native, copy):
    assert "one of 2 shards" in report(native / "fsdp2-1.pt")["notes"][0]
    assert findings(copy(native / "fsdp2-1.pt")) == [("FSDP105",)]


def test_a_shard_shows_its_whole_shape_and_its_part(native):
    weight = entry(report(native / "fsdp2-1.pt"), "0.weight")
    assert (weight["shape"], weight["bytes"]) == ([8, 8], 128)
    assert weight["shard"] == {"shape": [4, 8], "rank": 1, "ranks": 2}


def test_dcp_keys_are_nested_again(native):
    document = report(native / "dcp")
    moment = entry(document, "optimizer", "state", "0.weight", "exp_avg")
    assert (moment["dtype"], moment["shape"], moment["chunks"], moment["bytes"]) == ("float32", [8, 8], 2, 256)
    assert entry(document, "step")["value"] == "3"
    assert entry(document, "optimizer", "param_groups", 0, "lr")["value"] == "0.001"


def test_dcp_flipped_bit_names_the_key_and_the_file(native, copy):
    path = copy(native / "dcp")
    shard = next(file for file in path.glob("*.distcp") if MARK * 2 in file.read_bytes())
    flip(shard)
    [found] = report(path)["findings"]
    assert (found["name"], found["keys"], found["file"]) == ("damaged-data", ["marked"], shard.name)


@pytest.mark.parametrize(
    ("name", "keep", "expected"),
    [("__1_0.distcp", 100, "cut-data"), ("__1_0.distcp", 0, "cut-data"), (".metadata", 100, "damaged-data")],
)
def test_dcp_cut_file(native, copy, name, keep, expected):
    path = copy(native / "dcp")
    (path / name).write_bytes((path / name).read_bytes()[:keep])
    assert findings(path) == [(expected, name)]


def test_dcp_that_lacks_one_ranks_index(native, copy):
    path = copy(native / "dcp-no-collectives")
    (path / "__1.metadata").unlink()
    assert ("missing-data", "model", "0.weight") in findings(path)


def test_dcp_shards_from_another_save(native, copy):
    path = copy(native / "dcp-4x2")
    shutil.copy(native / "dcp-2x4" / ".metadata", path)
    assert findings(path) == [("damaged-data", "w")]


def test_dcp_index_cannot_lead_out_of_the_directory(native, copy):
    index = copy(native / "dcp") / ".metadata"
    index.write_bytes(index.read_bytes().replace(b"__0_0.distcp", b"../_0.distcp"))
    assert "outside the checkpoint" in report(index.parent)["findings"][0]["message"]


def test_safetensors_shards_are_put_together(native):
    weight = entry(report(native / "hf-shards"), "0.weight")
    assert (weight["shape"], weight["chunks"]) == ([8, 8], 2)


def test_safetensors_shards_that_are_cut_or_absent(native, copy):
    first, second = sorted(copy(native / "hf-shards").iterdir())
    whole = second.read_bytes()
    second.write_bytes(whole[:-1])
    assert findings(first.parent) == [("cut-data", second.name)]
    second.write_bytes(whole)
    first.unlink()
    assert ("missing-data", "0.weight") in findings(first.parent)


def test_files_beside_dcp_shards_are_read(native, copy):
    path = copy(native / "dcp")
    (path / "train").mkdir()
    side = shutil.copy(native / "ddp.pt", path / "train" / "rank0.pt")
    assert findings(path) == []
    side.write_bytes(side.read_bytes()[:200])
    assert findings(path) == [("cut-data", "train/rank0.pt")]


def test_a_part_of_a_checkpoint_is_refused_with_the_way_on(native):
    assert "inspect its directory" in refusal(native / "dcp" / "__0_0.distcp")


def test_lightning_directory_shows_both_halves(lightning):
    document = report(lightning / "sound.ckpt")
    assert (document["format"], document["findings"]) == ("Lightning sharded directory", [])
    assert entry(document, "model", "net.weight")["shape"] == [2, 8]
    assert entry(document, "global_step")["value"] == "1"


def test_lightning_hyperparameter_that_will_not_load(lightning):
    assert findings(lightning / "path.ckpt") == [("FSDP108", "hyper_parameters", "folder")]


def test_lightning_save_that_stopped_before_its_last_file(lightning, copy):
    meta = copy(lightning / "sound.ckpt") / "meta.pt"
    meta.write_bytes(meta.read_bytes()[:500])
    assert findings(meta.parent) == [("cut-data", "meta.pt")]
    meta.unlink()
    assert findings(meta.parent) == [("missing-data", "meta.pt")]
