"""Single files, held against what torch itself does with them."""

import argparse
import collections
import enum
import json
import os
import pickle
import random
import subprocess
import sys
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch._weights_only_unpickler import _get_allowed_globals

from fsdplint.checkpoints import weights_only
from tests.checkpoints.asking import entry, findings, flip, invoke, refusal, report
from tests.ranks import ROOT


@pytest.fixture
def saved(tmp_path):
    def save(state, **options):
        torch.save(state, tmp_path / "last.pt", **options)
        return tmp_path / "last.pt"

    return save


def marked():
    return {"model": {"first": torch.zeros(3), "second": torch.full((16,), 1234.5)}}


def test_tree(saved):
    path = saved({"model": nn.Linear(300, 2).state_dict(), "step": 7})
    result = invoke(path, "--depth", "2")
    assert result.exit_code == 0
    assert result.output.partition("\n\n")[2].splitlines() == [
        "├── model  collections.OrderedDict of 2, 2.4 kB",
        "│   ├── weight  float32 [2, 300], 2.4 kB",
        "│   └── bias    float32 [2], 8 B",
        "└── step   7",
        "",
        "The checkpoint is sound.",
    ]


def test_keys_cannot_steer_the_terminal(saved):
    output = invoke(saved({"\x1b[2Jclear\nline\ud800": range(3)})).output
    assert "\\x1b[2Jclear\\nline\\ud800" in output
    assert "\x1b" not in output


@pytest.mark.parametrize("legacy", [False, True])
def test_shapes_and_types_agree_with_torch(saved, legacy):
    dtypes = [torch.bool, torch.int8, torch.int64, torch.bfloat16, torch.complex64, torch.uint16, torch.float8_e4m3fn]
    state = {str(dtype): torch.zeros(2, 3, dtype=dtype) for dtype in dtypes}
    state |= {"view": torch.ones(9, 9)[2:, ::2], "scalar": torch.tensor(1.0), "parameter": nn.Parameter(torch.ones(2))}
    document = report(saved(state, _use_new_zipfile_serialization=not legacy))
    assert document["findings"] == []
    for key, tensor in state.items():
        found = entry(document, key)
        assert (f"torch.{found['dtype']}", found["shape"]) == (str(tensor.dtype), list(tensor.shape))
        assert found["bytes"] == tensor.nbytes


class Colour(enum.Enum):
    RED = 1


def cyclic():
    value = [1]
    value.append(value)
    return value


VALUES = {
    "namespace": lambda: argparse.Namespace(lr=1),
    "path": lambda: Path("data"),
    "numpy scalar": lambda: np.float32(1),
    "numpy array": lambda: np.ones(3),
    "numpy rng": np.random.get_state,
    "enum": lambda: Colour.RED,
    "range": lambda: range(3),
    "deque": lambda: collections.deque([1]),
    "defaultdict": lambda: collections.defaultdict(dict, a={}),
    "huge int": lambda: 2**4000,
    "empty bytes": lambda: b"",
    "frozenset": lambda: frozenset([1]),
    "version": lambda: torch.__version__,
    "function": lambda: os.getcwd,
    "foreign key": lambda: {Path("a"): 1},
    "foreign member": lambda: {Colour.RED},
    "bytes": lambda: b"abc",
    "set": lambda: {1, 2},
    "counter": lambda: collections.Counter("aab"),
    "complex": lambda: 1j,
    "cycle": cyclic,
    "dtype": lambda: torch.float16,
    "device": lambda: torch.device("cpu"),
    "size": lambda: torch.Size([1, 2]),
    "python rng": random.getstate,
    "torch rng": torch.get_rng_state,
    "sparse": lambda: torch.eye(3).to_sparse(),
    "expanded": lambda: torch.ones(1).expand(1000),
}


@pytest.mark.parametrize("name", VALUES)
def test_rejects_what_the_default_load_rejects(saved, name):
    path = saved({"plain": {"step": 1}, "value": VALUES[name]()})
    try:
        torch.load(path)
        expected = set()
    except pickle.UnpicklingError:
        expected = {"FSDP108"}
    found = findings(path)
    assert {code for code, *_ in found} == expected
    assert not any("plain" in keys for keys in found)


def test_newer_pickle_protocols_are_rejected_by_the_default_load(saved):
    path = saved(marked(), pickle_protocol=4)
    with pytest.raises(pickle.UnpicklingError), pytest.warns(UserWarning):
        torch.load(path)
    assert findings(path) == [("FSDP108",)]


def test_the_list_of_globals_is_torchs():
    assert set(_get_allowed_globals()) == weights_only.GLOBALS


class Custom(nn.Module):
    pass


def test_pickled_objects(saved):
    model = nn.Linear(2, 2)
    optimizer = torch.optim.SGD(model.parameters())
    state = {
        "nets": [Custom()],
        "optimizer": optimizer,
        "scheduler": torch.optim.lr_scheduler.StepLR(optimizer, 1),
        "scaler": torch.amp.GradScaler("cpu"),
        "loader": torch.utils.data.DataLoader([1]),
        "args": argparse.Namespace(lr=1),
    }
    stateful = [("FSDP102", key) for key in ("optimizer", "scheduler", "scaler", "loader")]
    assert findings(saved(state)) == [("FSDP101", "nets", 0), *stateful, ("FSDP108", "args")]
    assert findings(saved(model)) == [("FSDP101",)]


def test_weights_that_are_not_there(saved):
    assert findings(saved({"model": nn.Linear(2, 2, device="meta").state_dict()})) == [("missing-data", "model")]
    assert findings(saved({"model": {}, "step": 1})) == [("FSDP111", "model")]
    assert findings(saved({"a.weight": torch.empty(0), "b.weight": torch.empty(0)})) == [("FSDP105",)]


def test_harmless_lookalikes(saved):
    model = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.PReLU(), nn.Linear(8, 2))
    vectors = torch.optim.Adam([weight for weight in model.parameters() if weight.ndim == 1])
    factored = torch.optim.Adafactor(model.parameters())
    model(torch.randn(4, 8)).sum().backward()
    vectors.step()
    factored.step()
    average = torch.optim.swa_utils.AveragedModel(model)
    parts = {"model": model, "vectors": vectors, "factored": factored, "average": average}
    assert findings(saved({key: part.state_dict() for key, part in parts.items()})) == []


def test_flipped_bit_names_the_tensor(saved):
    path = saved(marked())
    flip(path)
    torch.load(path)  # which does not notice
    assert findings(path) == [("damaged-data", "model", "second")]


def test_a_flipped_bit_in_the_index_is_found_if_torch_rejects_it(saved):
    path = saved({"weight": torch.ones(2)})
    whole = path.read_bytes()
    for offset in range(whole.index(b"PK\x01\x02"), len(whole)):
        path.write_bytes(whole)
        flip(path, offset, offset % 8)
        if invoke(path).exit_code == 0:
            torch.load(path)


def test_a_file_without_checksums_is_sound_and_says_so(saved):
    torch.serialization.set_crc32_options(False)
    try:
        document = report(saved(marked()))
    finally:
        torch.serialization.set_crc32_options(True)
    assert document["findings"] == []
    assert "without checksums" in document["notes"][0]


def test_missing_record(saved, tmp_path):
    with zipfile.ZipFile(saved(marked())) as old, zipfile.ZipFile(tmp_path / "less.pt", "w") as new:
        for name in old.namelist():
            if not name.endswith("data/1"):
                new.writestr(name, old.read(name))
    assert findings(tmp_path / "less.pt") == [("missing-data", "model", "second")]


def test_hugging_face_directory(tmp_path):
    names = [f"model-0000{number}-of-00002.safetensors" for number in (1, 2)]
    for name in names:
        save_file({f"{name[10]}.weight": torch.ones(2, 3, dtype=torch.bfloat16)}, tmp_path / name)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": dict(enumerate(names))}))
    torch.save(argparse.Namespace(), tmp_path / "training_args.bin")
    document = report(tmp_path)
    assert (document["findings"], entry(document, names[0], "1.weight")["dtype"]) == ([], "bfloat16")
    (tmp_path / names[0]).write_bytes((tmp_path / names[0]).read_bytes()[:-1])
    (tmp_path / names[1]).unlink()
    assert findings(tmp_path) == [("cut-data", names[0]), ("missing-data", names[1])]


def test_weights_that_a_save_hook_moved_to_a_folder(tmp_path):
    torch.save({}, tmp_path / "random_states_0.pkl")
    for name in ("unet", "logs"):
        (tmp_path / name).mkdir()
    weights = tmp_path / "unet" / "diffusion_pytorch_model.safetensors"
    save_file({"weight": torch.ones(2, 3)}, weights)
    (tmp_path / "logs" / "train.log").write_text("step 1")
    document = report(tmp_path)
    assert (document["findings"], entry(document, "unet", weights.name, "weight")["shape"]) == ([], [2, 3])
    assert "Not read, as no part of the checkpoint: `logs/train.log`." in document["notes"]
    weights.write_bytes(weights.read_bytes()[:-1])
    assert findings(tmp_path) == [("cut-data", f"unet/{weights.name}")]


def test_a_save_state_that_did_not_finish(tmp_path):
    save_file({"weight": torch.ones(2)}, tmp_path / "model.safetensors")
    torch.save({"state": {}}, tmp_path / "optimizer.bin")
    assert findings(tmp_path) == [("missing-data", "random_states_0.pkl")]
    torch.save({}, tmp_path / "random_states_0.pkl")
    assert findings(tmp_path) == []


def test_a_cut_side_file(tmp_path):
    save_file({"weight": torch.ones(2)}, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text('{"hidden_size": 2}')
    (tmp_path / "trainer_state.json").write_text('{"global_step": 1')
    assert findings(tmp_path) == [("damaged-data", "trainer_state.json")]


def test_what_is_not_a_checkpoint(tmp_path):
    assert "no shards or weights" in refusal(tmp_path)
    assert "No such file" in refusal(tmp_path / "absent.pt")
    for data in (b"", b"some text\n" * 9, pickle.dumps({"a": 1})):
        (tmp_path / "other.pt").write_bytes(data)
        assert "not a checkpoint" in refusal(tmp_path / "other.pt")
    np.savez(tmp_path / "arrays.npz", a=np.ones(2))
    assert "not a checkpoint" in refusal(tmp_path / "arrays.npz")
    os.mkfifo(tmp_path / "pipe")
    assert "not a regular file" in refusal(tmp_path / "pipe")


class Marker:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_the_command_needs_no_torch_and_runs_no_pickled_code(saved, tmp_path):
    path = saved({**marked(), "object": Marker(tmp_path / "ran")})
    script = "import sys; sys.modules.update(torch=None, numpy=None); from fsdplint.cli import main; main()"
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "rules")])}
    result = subprocess.run([sys.executable, "-c", script, "inspect", path], capture_output=True, env=environment)
    assert (result.returncode, result.stderr) == (1, b"")
    assert b"FSDP108" in result.stdout
    assert not (tmp_path / "ran").exists()


def test_tensor_data_is_streamed(saved):
    path = saved({"big": torch.zeros(16_000_000)})
    tracemalloc.start()
    try:
        assert findings(path) == []
        assert tracemalloc.get_traced_memory()[1] < 16_000_000
    finally:
        tracemalloc.stop()
