"""`fsdplint diff`, held against what torch says of the same tensors."""

import argparse
import itertools
import os
import random
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from safetensors.torch import load_file, save_file
from torch import nn

from fsdplint.checkpoints.diff import gaps, tiles
from fsdplint.checkpoints.elements import TABLED, table
from tests.checkpoints.asking import compared, flip, invoke_diff
from tests.checkpoints.test_files import Marker, marked
from tests.checkpoints.test_folders import Unchanged, optimizer_file, zero3
from tests.ranks import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def both(tmp_path):
    def save(a, b):
        torch.save(a, tmp_path / "a.pt")
        torch.save(b, tmp_path / "b.pt")
        return tmp_path / "a.pt", tmp_path / "b.pt"

    return save


@pytest.fixture(params=["with NumPy", "without NumPy"])
def _either_arithmetic(request, monkeypatch):
    if request.param == "without NumPy":
        monkeypatch.setitem(sys.modules, "numpy", None)
    gaps._numpy.cache_clear()
    gaps._numpy()
    monkeypatch.undo()  # torch needs it
    yield
    gaps._numpy.cache_clear()


def verdict(a, b, *options):
    return compared(a, b, *options)["verdict"]


def paths(found):
    return [each["path"] for each in found]


def measured(a, b):
    [found] = compared(a, b)["differences"]
    return found["differing"], found["non_finite"], found["largest"]


def test_the_report(both):
    a = {"model": {"w": torch.zeros(4), "same": torch.ones(1), "cast": torch.ones(2), "grown": torch.ones(2)}}
    b = {"model": {**a["model"], "w": torch.tensor([0, 0.5, -2, 0]), "cast": torch.ones(2).bfloat16()}}
    b["model"]["grown"] = torch.ones(3)
    result = invoke_diff(*both({**a, "step": 100, "old": 1}, {**b, "step": 200, "new": torch.ones(2, 2)}))
    assert result.exit_code == 1
    assert [line for line in result.output.splitlines()[2:] if line] == [
        "Only in A (1):",
        "  old  1",
        "Only in B (1):",
        "  new  float32 [2, 2]",
        "Other shapes or types (2):",
        "  model/cast   float32 [2] -> bfloat16 [2]: the same values",
        "  model/grown  float32 [2] -> float32 [3]",
        "Tensors that differ (1):",
        "  model/w  2 of 4 elements, largest difference 2",
        "Values that differ (1):",
        "  step  100 -> 200",
        "The checkpoints differ: 4 changed, 1 only in A, 1 only in B. Equal: 1 tensor and 0 values.",
    ]


@pytest.mark.parametrize("name", ["dcp", "guard", "guard.pt", "full.pt", "plain.pt"])
def test_one_state_is_equal_in_every_format_and_world_size(worlds, name):
    for other in ("dcp", "guard", "full.pt"):
        document = compared(worlds[2] / name, worlds[4] / other)
        assert (document["verdict"], document["equal"]["tensors"]) == ("equal", 15), other
    assert verdict(worlds[2] / name, worlds[4] / "hf", "--only", "model") == "equal"


def test_chunks_by_row_against_chunks_by_column(worlds):
    for a, b in itertools.product(worlds.values(), repeat=2):
        assert measured(a / "rows", b / "columns") == (2, 0, 2)


def test_the_guards_values_of_each_rank(worlds):
    folder = worlds[2]
    assert verdict(folder / "positions-guard", folder / "positions-guard.pt") == "equal"
    [found] = compared(folder / "positions-guard", folder / "other-positions-guard.pt")["differences"]
    assert (found["keys"][2], found["a"], found["b"]) == ("1", {"value": "1"}, {"value": "2"})
    assert verdict(folder / "positions-guard", worlds[4] / "positions-guard") == "different"


def test_dcps_other_writers(native):
    assert verdict(native / "dcp", native / "dcp-safetensors") == "equal"
    assert verdict(native / "hf-consolidated", native / "dcp-no-collectives") == "equal"
    for name in ("nan-dcp", "nan-dcp-safetensors", "nan-hf-shards"):
        assert measured(native / "hf-shards", native / name) == (1, 1, None)


def test_one_ranks_shard_is_not_called_equal_to_the_whole(native):
    assert verdict(native / "fsdp2-0.pt", native / "fsdp2-shard.pt") == "equal"
    assert verdict(native / "fsdp1-0.pt", native / "fsdp1-shard.pt") == "equal"
    assert verdict(native / "fsdp2-1.pt", native / "nan-1.pt") == "different"
    for other in ("hf-shards", "fsdp2-1.pt"):
        assert verdict(native / "fsdp2-0.pt", native / other) == "inconclusive"


def test_a_trainers_steps(resumed):
    document = compared(resumed / "run" / "checkpoint-2", resumed / "run" / "checkpoint-3")
    assert (document["only_in_a"], document["a"]["step"], document["b"]["step"]) == ([], 2, 3)
    found = {each["path"]: each for each in document["differences"]}
    assert {"trainer_state.json/global_step", "scheduler.pt/last_epoch", "optimizer.pt/state/0/exp_avg"} < set(found)
    a, b = (load_file(resumed / "run" / f"checkpoint-{n}" / "model.safetensors")["lm_head.weight"] for n in (2, 3))
    head = found["model.safetensors/lm_head.weight"]
    assert (head["differing"], head["largest"]) == ((a != b).sum().item(), (a.double() - b.double()).abs().max().item())
    assert verdict(resumed / "run" / "checkpoint-2", resumed / "trainer-whole") == "equal"
    assert verdict(resumed / "run" / "checkpoint-3", resumed / "export", "--only", "model") == "equal"
    assert verdict(resumed / "export", resumed / "export" / "model.safetensors") == "equal"
    assert verdict(resumed / "trainer-whole", resumed / "trainer-no-state") == "different"


def test_a_trainers_checkpoint_against_accelerates(trainer):
    assert verdict(trainer / "run" / "checkpoint-1", trainer / "state", "--only", "optimizer") == "equal"
    assert paths(compared(trainer / "state", trainer / "diverged")["differences"])[0].endswith("model.norm.weight")


def test_a_sharded_export_against_one_file(trainer, tmp_path):
    weights = {}
    for part in (trainer / "pretrained").glob("*.safetensors"):
        weights |= load_file(part)
    torch.save(weights, tmp_path / "whole.pt")
    document = compared(trainer / "pretrained", tmp_path / "whole.pt")
    assert (document["verdict"], document["equal"]["tensors"]) == ("equal", len(weights))
    assert "config.json in A" in document["left_out"]
    assert invoke_diff(trainer / "pretrained", tmp_path / "whole.pt", "--only", "config.json").exit_code == 2


def test_lightnings_two_formats_have_the_same_keys(lightning_resumed):
    document = compared(lightning_resumed / "full-whole.ckpt", lightning_resumed / "sharded-whole.ckpt")
    assert (document["only_in_a"], document["only_in_b"]) == ([], [])
    assert "state_dict/net.weight" in paths(document["differences"])


def test_every_rank_of_deepspeed_is_compared(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
    zero3(tmp_path / "a")
    zero3(tmp_path / "b", "global_step2", master=torch.ones(8))
    [found] = compared(tmp_path / "a", tmp_path / "b")["differences"]
    assert found["keys"][1] == optimizer_file(2)


def test_wrapper_prefixes(native, both):
    pair = native / "ddp-prefix.pt", native / "compiled-prefix.pt"
    document = compared(*pair)
    assert document["verdict"] == "equal"
    assert {"a": "module.0.weight", "b": "_orig_mod.0.weight"} in document["renamed"]
    assert len(compared(*pair, "--exact-keys")["only_in_a"]) == 6
    one, two = torch.ones(1), torch.zeros(1)
    assert verdict(*both({"w": one, "module.w": two}, {"module.w": two, "w": one})) == "equal"
    assert verdict(*both({"w": one, "module.w": two}, {"w": one})) == "different"
    assert verdict(*both({"submodule.w": one}, {"subw": one})) == "different"


def scattered(tensor, choose):
    """The same values, with the axes in another order in memory, gaps between them, and an offset."""
    order = choose.sample(range(tensor.ndim), tensor.ndim)
    steps = [choose.choice([1, 1, 2, 11]) for _ in order]
    base = torch.zeros(
        [tensor.shape[axis] * step + 1 for axis, step in zip(order, steps, strict=True)], dtype=tensor.dtype
    )
    view = base[tuple(slice(1, None, step) for step in steps)].permute(
        [order.index(axis) for axis in range(tensor.ndim)]
    )
    return view.copy_(tensor)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.bfloat16, torch.float32, torch.int64, torch.complex128])
def test_any_layout_in_memory(both, dtype):
    choose, a, b, expected = random.Random(0), {}, {}, {}
    for name in map(str, range(40)):
        shape = [choose.randint(1, 6) for _ in range(choose.randint(0, 3))]
        x = torch.randint(100, shape)
        y = x + (torch.rand(shape) < 0.1) * torch.randint(9, shape)
        a[name], b[name] = scattered(x.to(dtype), choose), scattered(y.to(dtype), choose)
        expected |= {name: ((x != y).sum().item(), (y - x).max().item())} if (x != y).any() else {}
    found = compared(*both(a, b))["differences"]
    assert {each["path"]: (each["differing"], each["largest"]) for each in found} == expected


def test_a_transpose_of_many_tiles(both):
    x = torch.randn(700, 500)
    assert x.numel() > 4 * tiles._TILE
    y = x.T.contiguous().T
    assert verdict(*both(x, y)) == "equal"
    y[0, 0], y[699, 499], y[350, 250] = 9, 9, 9
    assert measured(*both(x, y))[0] == 3


def test_shared_and_expanded_tensors(both, tmp_path):
    flat = torch.arange(12.0)
    views = {"a": flat[:6], "b": flat[6:].view(2, 3), "tied": flat[:6], "wide": flat[:3].expand(5, 3)}
    views |= {"windows": flat.unfold(0, 4, 2), "none": flat[:0]}
    copies = {name: view.contiguous().clone() for name, view in views.items()}
    a, b = both(views, copies)
    assert verdict(a, b) == "equal"
    del copies["tied"]
    save_file(copies, tmp_path / "b.safetensors")
    assert "tied  float32 [6], tied to a" in invoke_diff(a, tmp_path / "b.safetensors").output


def test_legacy_and_compressed_archives(both, tmp_path):
    state = {"w": torch.randn(5, 4)[1:].T}
    a, b = both(state, {"w": state["w"] + 1})
    torch.save(state, tmp_path / "legacy.pt", _use_new_zipfile_serialization=False)
    with zipfile.ZipFile(a) as source, zipfile.ZipFile(tmp_path / "small.pt", "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            target.writestr(name, source.read(name))
    for name in ("legacy.pt", "small.pt"):
        assert (verdict(tmp_path / name, a), measured(tmp_path / name, b)[0]) == ("equal", 16)


@pytest.mark.usefixtures("_either_arithmetic")
@pytest.mark.parametrize("dtype", [torch.float8_e5m2, torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_nan_equals_nan_and_zero_has_no_sign(both, dtype):
    nan, inf = torch.nan, torch.inf
    a = torch.tensor([nan, 0.0, inf, 1, 1, inf, nan]).to(dtype)
    assert verdict(*both(a, torch.tensor([-nan, -0.0, inf, 1, 1, inf, nan]).to(dtype))) == "equal"
    assert measured(*both(a, torch.tensor([nan, 0.0, inf, 1.5, nan, -inf, 2]).to(dtype))) == (4, 3, 0.5)


@pytest.mark.usefixtures("_either_arithmetic")
def test_other_types(both):
    x = torch.randn(100)
    rounded = x.bfloat16()
    assert measured(*both(x, rounded)) == ((x != rounded).sum(), 0, (x.double() - rounded.double()).abs().max())
    assert measured(*both(torch.tensor([2**62]), torch.tensor([2**62 + 1]))) == (1, 0, 1)
    assert measured(*both(torch.tensor([True, False]), torch.tensor([True, True]))) == (1, 0, 1)
    assert measured(*both(torch.tensor([0, 3]).byte(), torch.tensor([255, 3]).byte())) == (1, 0, 255)
    assert measured(*both(torch.tensor([0j, 1j]), torch.tensor([3 + 4j, 1j]))) == (1, 0, 5)


@pytest.mark.parametrize("dtype", TABLED)
def test_small_floats_are_read_as_torch_reads_them(dtype):
    kind = getattr(torch, dtype)
    patterns = torch.arange(256**kind.itemsize).to(torch.uint8 if kind.itemsize == 1 else torch.int16)
    np.testing.assert_array_equal(table(dtype), patterns.view(kind).double())


def looped(value):
    box = argparse.Namespace(value=value)
    box.itself = box
    return box


def with_scale(scale):
    weight = nn.Parameter(torch.ones(2))
    weight.scale = scale
    return weight


@pytest.mark.parametrize(
    "make",
    [
        lambda n: "x" * 1000 + str(n),
        lambda n: {"x" * 1000 + str(n): 0},
        lambda n: {argparse.Namespace: 0, range(n): 0},
        lambda n: [*range(1000), n, float("nan")],
        lambda n: [1, True][n - 1],
        lambda n: [{}, []][n - 1],
        lambda n: {"a", "b", n},
        lambda n: bytes([200, n]),
        lambda n: 10**100 + n,
        lambda n: np.arange(6).reshape(2, 3).T * n,
        lambda n: np.float32(n),
        lambda n: np.array([str(n)]),
        lambda n: [torch.float16, torch.bfloat16][n - 1],
        lambda n: (torch.eye(3) * n).to_sparse(),
        lambda n: torch.quantize_per_tensor(torch.full((2,), float(n)), n, 0, torch.qint8),
        lambda n: nn.BatchNorm1d(2, eps=n),
        looped,
        with_scale,
    ],
)
def test_no_difference_hides_in_a_value_or_an_object(both, make):
    assert verdict(*both({"x": make(1)}, {"x": make(1)})) == "equal"
    assert verdict(*both({"x": make(1)}, {"x": make(2)})) == "different"


def test_what_cannot_be_compared_is_not_called_equal(both, tmp_path):
    z, meta = torch.tensor([1j]), torch.empty(2, device="meta")
    assert verdict(*both({"w": z}, {"w": z.conj()})) == "inconclusive"
    assert verdict(*both({"w": meta}, {"w": meta})) == "inconclusive"
    assert verdict(*both({"w": meta, "step": 1}, {"w": meta, "step": 2})) == "different"
    dcp.save({"w": torch.ones(2)}, storage_writer=dcp.FileSystemWriter(tmp_path / "dcp", _extensions=[Unchanged()]))
    assert "an extension compressed" in invoke_diff(tmp_path / "dcp", both({"w": torch.ones(2)}, {})[0]).output


def test_the_other_files_of_a_folder(tmp_path):
    folders = tmp_path / "a", tmp_path / "b"
    for folder in folders:
        folder.mkdir()
        save_file({"w": torch.ones(2)}, folder / "model.safetensors", {"format": "pt", "step": "1"})
        np.save(folder / "moments.npy", np.zeros(2))
        (folder / "position.txt").write_text("1")
    assert verdict(*folders) == "equal"
    np.save(folders[1] / "moments.npy", np.ones(2))
    assert paths(compared(*folders)["not_compared"]) == ["moments.npy"]
    (folders[1] / "position.txt").write_text("2")
    save_file({"w": torch.ones(2)}, folders[1] / "model.safetensors", {"format": "pt", "step": "2"})
    assert paths(compared(*folders)["differences"]) == ["model.safetensors/__metadata__/step", "position.txt"]


def test_only_and_ignore(both):
    pair = both(*({"model": {"w": torch.ones(2)}, "step": n, "rng": {"cpu": n}} for n in (1, 2)))
    assert verdict(*pair, "--only", "model") == verdict(*pair, "--ignore", "step", "--ignore", "*cpu") == "equal"
    assert paths(compared(*pair, "--ignore", "rng")["differences"]) == ["step"]
    assert invoke_diff(*pair, "--only", "modle").exit_code == 2


def test_an_unreadable_side_is_named_with_the_cause(both, tmp_path):
    a, b = both(marked(), marked())
    flip(b)
    (tmp_path / "notes.txt").write_text("text")
    causes = {
        b: "does not match its checksum",
        tmp_path / "absent": "No such file",
        tmp_path: "name one of those in it",
    }
    for path, cause in {**causes, tmp_path / "notes.txt": "not a checkpoint"}.items():
        for result in (invoke_diff(a, path), invoke_diff(path, path)):
            assert (result.exit_code, f"cannot read {path}: " in result.output, cause in result.output) == (
                2,
                True,
                True,
            )


def run_without_torch(*arguments):
    script = "import sys; sys.modules.update(torch=None, numpy=None); from fsdplint.cli import main; main()"
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "rules")])}
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, env=environment)


def test_it_needs_no_torch_runs_no_pickled_code_and_prints_only_text(both, tmp_path):
    evil = "\x1b[2J\n\ud800"
    states = ({"w": torch.ones(2) * n, evil: evil * n, f"{evil}{n}": 0, "x": Marker(tmp_path / "ran")} for n in (1, 2))
    pair = both(*states)
    for options in ((), ("--output-format", "json")):
        result = run_without_torch("diff", *pair, *options)
        assert (result.returncode, result.stderr, b"\x1b" in result.stdout) == (1, b"", False)
    assert not (tmp_path / "ran").exists()


def test_tensor_data_is_streamed(both):
    pair = both(torch.zeros(4000, 4000), torch.ones(4000, 4000))
    tracemalloc.start()
    try:
        assert "16,000,000 of 16,000,000 elements" in invoke_diff(*pair).output
        assert tracemalloc.get_traced_memory()[1] < 16_000_000
    finally:
        tracemalloc.stop()
