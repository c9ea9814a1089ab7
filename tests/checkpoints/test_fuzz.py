"""Seeded property tests: no input ends in a traceback, and no change to tensor data goes unseen."""

import io
import json
import pickletools
import re
import shutil
import zipfile

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from safetensors.torch import save_file

from fsdplint.checkpoints import display
from fsdplint.checkpoints.limits import Limits, Refusal
from fsdplint.checkpoints.summary import summarize
from fsdplint.checkpoints.verdict import examine
from tests.checkpoints.asking import MARK, invoke_diff

seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
ZIP, DCP, LEGACY, SAFE = "marked.pt", "dcp", "legacy.pt", "model.safetensors"
HF_SHARD = "hf-shards/shard-00002-model-00001-of-00001.safetensors"
PICKLED = ["fsdp2-shard.pt", "fsdp1-shard.pt", "flat-parameters.pt", "original-optimizer-shard.pt"]
INSTRUCTIONS = [
    *(opcode.code.encode("latin-1") for opcode in pickletools.opcodes if opcode.arg is None and opcode.name != "STOP"),
    *(b"K\x00", b"K\x05", b"J\xff\xff\xff\xff", b"h\x00", b"h\x05", b"q\x00", b"X\x01\0\0\0a", b"G" + b"\x7f" * 8),
    *(b"ctorch\nSize\n", b"ctorch._utils\n_rebuild_tensor_v3\n", b"ctorch\nFloatStorage\n", b"\x8a\x09" + b"\x7f" * 9),
]


@pytest.fixture(scope="module")
def samples(native, guarded, tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    state = {"first": torch.zeros(3), "marked": torch.full((16,), 1234.5)}
    torch.save(state, folder / ZIP)
    torch.save(state, folder / LEGACY, _use_new_zipfile_serialization=False)
    save_file(state, folder / SAFE)
    shutil.copytree(native / "dcp", folder / DCP)
    shutil.copytree(native / "dcp-objects", folder / "objects")
    shutil.copytree(native / "hf-shards", folder / "hf-shards")
    shutil.copytree(guarded, folder, dirs_exist_ok=True)
    for name in PICKLED:
        shutil.copy(native / name, folder)
    return folder


def judged(folder, name, data):
    """The findings for the checkpoint that `name` belongs to, while that file holds `data`. None for a refusal."""
    file = folder / name
    original = file.read_bytes()
    file.write_bytes(data)
    try:
        path = folder / name.partition("/")[0]
        checkpoint = examine(path, Limits())
        summary = summarize(path, checkpoint, Limits())
        json.loads(display.as_json(name, checkpoint, summary))
        assert all(line.replace("\x1b", "").isprintable() for line in display.as_tree(name, checkpoint, summary, 9))
        if path.is_file() and not any(problem.is_damage for problem in checkpoint.problems):
            assert invoke_diff(path, path).exit_code != 1
        return [problem.name for problem in checkpoint.problems]
    except Refusal:
        return None
    finally:
        file.write_bytes(original)


def flipped(data, offset, bit):
    return data[:offset] + bytes([data[offset] ^ 1 << bit]) + data[offset + 1 :]


def spliced(random, data):
    for _ in range(random.randint(1, 3)):
        start = random.randrange(len(data))
        filler = random.choice([random.randbytes(random.randint(1, 4)), b"\xff" * 4, b"\0" * 4])
        data = data[:start] + filler + data[start + random.choice([0, len(filler), len(filler), 40]) :]
    return data


def reprogrammed(random, data):
    """A pickle with some instructions changed, which gets further into the readers than random bytes do."""
    starts = [position for *_, position in pickletools.genops(data)]
    pieces = [data[start:end] for start, end in zip(starts, [*starts[1:], len(data)], strict=True)]
    for _ in range(random.randint(1, 3)):
        pieces[random.randrange(len(pieces))] = random.choice(random.choice([INSTRUCTIONS, pieces]))
    return b"".join(pieces)


@pytest.mark.parametrize("name", [ZIP, DCP, "full.pt", "sharded"])
@settings(seeded, max_examples=40)
@given(byte=st.integers(0, 63), bit=st.integers(0, 7))
def test_any_flipped_bit_in_tensor_data_is_found(samples, name, byte, bit):
    files = sorted((samples / name).iterdir()) if (samples / name).is_dir() else [samples / name]
    file = next(file for file in files if MARK * 16 in file.read_bytes())
    data = file.read_bytes()
    damaged = flipped(data, data.index(MARK * 16) + byte, bit)
    assert judged(samples, file.relative_to(samples).as_posix(), damaged) == ["damaged-data"]


@pytest.mark.parametrize("name", ["sharded/__0_*.distcp", "sharded/.metadata"])
@settings(seeded, max_examples=40)
@given(random=st.randoms(use_true_random=True))
def test_any_flipped_bit_at_all_is_found_in_the_guards_directory(samples, name, random):
    name = next(samples.glob(name)).relative_to(samples).as_posix()
    data = (samples / name).read_bytes()
    assert "damaged-data" in judged(samples, name, flipped(data, random.randrange(len(data)), random.randrange(8)))


@pytest.mark.parametrize("name", [ZIP, LEGACY, SAFE, "full.pt", "dcp/__0_0.distcp"])
@settings(seeded, max_examples=40)
@given(random=st.randoms(use_true_random=True))
def test_any_cut_is_found(samples, name, random):
    data = (samples / name).read_bytes()
    assert "cut-data" in judged(samples, name, data[: random.randrange(32, len(data))])


@pytest.mark.parametrize(
    "name",
    [ZIP, LEGACY, SAFE, HF_SHARD, "full.pt", "objects/.metadata", "objects/__0_0.distcp", "sharded/fsdplint.json"],
)
@settings(seeded, max_examples=100)
@given(random=st.randoms(use_true_random=True))
def test_damage_anywhere_ends_in_a_verdict_or_a_refusal(samples, name, random):
    names = judged(samples, name, spliced(random, (samples / name).read_bytes()))
    assert all(re.fullmatch("[a-z-]+", name) for name in names or ())


@pytest.mark.parametrize("name", [*PICKLED, "full.pt", "dcp/.metadata"])
@settings(seeded, max_examples=100)
@given(random=st.randoms(use_true_random=True))
def test_so_does_a_changed_pickle_with_right_checksums(samples, name, random):
    data = (samples / name).read_bytes()
    if name.endswith(".pt"):
        stream = io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(stream, "w") as new:
            for record in old.namelist():
                content = old.read(record)
                new.writestr(record, reprogrammed(random, content) if record.endswith("data.pkl") else content)
    names = judged(samples, name, stream.getvalue() if name.endswith(".pt") else reprogrammed(random, data))
    assert names is not None  # it is still a checkpoint


tensors = st.builds(
    torch.zeros, st.lists(st.integers(1, 3), max_size=3), dtype=st.sampled_from([torch.half, torch.int])
)
leaves = tensors | st.none() | st.integers(-(2**70), 2**70) | st.floats() | st.text(max_size=5)
keys = st.text("abé. ", max_size=3) | st.integers(0, 9)
states = st.recursive(leaves, lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(keys, inner))


def shapes_in(value, path=()):
    if isinstance(value, torch.Tensor):
        yield path, tuple(value.shape)
    elif isinstance(value, dict | list | tuple):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from shapes_in(child, (*path, key))


@settings(seeded, max_examples=60)
@given(state=states, legacy=st.booleans())
def test_plain_data_is_sound_and_every_tensor_is_listed(samples, state, legacy):
    torch.save(state, samples / "plain.pt", _use_new_zipfile_serialization=not legacy)
    checkpoint = examine(samples / "plain.pt", Limits())
    assert checkpoint.problems == []
    assert [(keys, entry.shape) for keys, entry in checkpoint.root.walk() if entry.dtype] == list(shapes_in(state))
