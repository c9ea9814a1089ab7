"""DCP directories of many ranks."""

import io
import os
import pickle

import pytest
import torch
from torch.distributed.checkpoint import metadata as index
from torch.distributed.checkpoint.filesystem import _StorageInfo

from fsdplint.checkpoints.limits import Limits
from tests.checkpoints.asking import entry, findings, flip, invoke, refusal, report


def chunk(value):
    stream = io.BytesIO()
    torch.save(torch.full((1, 2), value), stream)
    return stream.getvalue()


def write(folder, ranks, tensors):
    """What `dcp.save` writes for tensors of which each rank holds a row, with a value that differs by rank."""
    described, stored, length = {}, {}, len(chunk(0.0))
    chunks = [index.ChunkStorageMetadata(torch.Size([rank, 0]), torch.Size([1, 2])) for rank in range(ranks)]
    for number in range(tensors):
        name = f"model.layers.{number}.weight"
        properties = index.TensorProperties(torch.float32)
        described[name] = index.TensorStorageMetadata(properties, torch.Size([ranks, 2]), chunks)
        for rank in range(ranks):
            place = index.MetadataIndex(name, chunks[rank].offsets, rank)
            stored[place] = _StorageInfo(f"__{rank}_0.distcp", number * length, length)
    for rank in range(ranks):
        (folder / f"__{rank}_0.distcp").write_bytes(chunk(float(rank)) * tensors)
    (folder / ".metadata").write_bytes(pickle.dumps(index.Metadata(described, storage_data=stored)))
    return folder


def test_the_last_chunk_of_512_ranks_is_read(tmp_path):
    last = write(tmp_path, 512, 900) / "__99_0.distcp"
    last.write_bytes(chunk(1.0) * 899 + chunk(torch.nan))
    document = report(tmp_path)
    assert [(found["code"], found["keys"]) for found in document["findings"]] == [
        ("FSDP113", ["model.layers.899.weight"])
    ]
    assert entry(document, "model.layers.0.weight")["chunks"] == 512


def test_the_limit_leaves_room_for_4096_ranks(native):
    real = (native / "dcp" / ".metadata").read_bytes()
    assert len(real) / len(pickle.loads(real).storage_data) * 900 * 4096 < Limits().index_bytes


def test_an_index_past_the_limit_is_refused_by_its_size(tmp_path):
    os.truncate(write(tmp_path, 1, 1) / ".metadata", Limits().index_bytes + 1)
    assert "its index is past the limit" in refusal(tmp_path)


def test_a_chunk_like_the_one_before_it_is_judged_as_it_is_alone(tmp_path):
    """The second chunk is checked against the first, and not opened as an archive."""
    (folder := tmp_path / "dcp").mkdir()
    alone = tmp_path / "alone.pt"
    length = len(chunk(0.0))
    for start in range(0, length, 63 * 7):
        write(folder, 64, 1)
        expected = []
        for rank, offset in enumerate(range(start, min(start + 63 * 7, length), 7), 1):
            shard = folder / f"__{rank}_0.distcp"
            shard.write_bytes(chunk(float(rank)))
            flip(shard, offset, offset % 8)
            alone.write_bytes(shard.read_bytes())
            expected += [shard.name] if invoke(alone).exit_code else []
        assert sorted(found["file"] for found in report(folder)["findings"]) == sorted(expected)


@pytest.mark.parametrize(
    "data",
    [
        b"\x80\x02Nr\xff\xff\xff\x7f.",  # a memo index that makes the unpickler allocate gigabytes
        b"\x80\x02}N" + b"\x85" * 500_000 + b"Ns.",  # a key whose hash overflows the C stack
        b"\x80\x04\x8e" + (2**62).to_bytes(8, "little") + b".",  # more bytes than there are
    ],
    ids=["memo", "key", "length"],
)
def test_an_index_that_harms_the_unpickler_is_damage(tmp_path, data):
    (tmp_path / ".metadata").write_bytes(data)
    assert findings(tmp_path) == [("damaged-data", ".metadata")]


def test_an_index_runs_no_pickled_code(tmp_path):
    (tmp_path / ".metadata").write_bytes(f"cos\nmkdir\n(V{tmp_path / 'ran'}\ntR.".encode())
    assert findings(tmp_path) == [("damaged-data", ".metadata")]
    assert not (tmp_path / "ran").exists()
