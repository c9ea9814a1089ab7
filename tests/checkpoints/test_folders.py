"""Folders of several files: Trainer's, Accelerate's, `save_pretrained`'s and DeepSpeed's."""

import json
import shutil

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from safetensors.torch import save_file
from torch.distributed.checkpoint._extension import StreamTransformExtension

from tests.checkpoints.asking import entry, findings, invoke, report


def remove(folder, *patterns):
    for path in [path for pattern in patterns for path in folder.glob(pattern)]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()


@pytest.mark.parametrize("name", ["run/checkpoint-1", "state", "pretrained"])
def test_a_finished_save_is_sound(trainer, name):
    result = invoke(trainer / name)
    assert (result.exit_code, result.output.splitlines()[-1][:23]) == (0, "The checkpoint is sound")


def test_nan_in_an_accelerate_folder(trainer):
    [(code, *keys)] = findings(trainer / "diverged")
    assert (code, keys[-1]) == ("FSDP113", "model.norm.weight")


def test_a_cut_in_any_file_of_a_trainers_checkpoint_is_found(trainer, copy):
    folder = copy(trainer / "run" / "checkpoint-1")
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert len(files) > 5
    for file in files:
        whole = file.read_bytes()
        file.write_bytes(whole[: len(whole) // 2])
        assert [found["file"] for found in report(folder)["findings"]] == [file.relative_to(folder).as_posix()]
        file.write_bytes(whole)


def test_a_trainers_save_that_stopped_after_any_stage(trainer, copy):
    folder = copy(trainer / "run" / "checkpoint-1")
    for stage in ("trainer_state.json", "rng_state*", "scheduler.pt", "optimizer*"):
        remove(folder, stage)
        assert findings(folder) == [("missing-data", "trainer_state.json")]


def test_a_trainers_checkpoint_without_weights(trainer, copy):
    folder = copy(trainer / "run" / "checkpoint-1")
    remove(folder, "*model*")
    assert findings(folder) == [("missing-data", "model.safetensors")]
    (folder / "pytorch_model_fsdp_0").mkdir()
    assert findings(folder) == [("missing-data", "pytorch_model_fsdp_0/.metadata")]


def test_a_save_state_that_stopped_before_its_last_files(trainer, copy):
    folder = copy(trainer / "state")
    remove(folder, "random_states*")
    assert findings(folder) == [("missing-data", "random_states_0.pkl")]


def test_a_save_pretrained_that_stopped_after_any_part(trainer, copy):
    folder = copy(trainer / "pretrained")
    remove(folder, "*.index.json")
    assert findings(folder) == [("missing-data", "model.safetensors.index.json")]
    _, *later = sorted(folder.glob("*.safetensors"))
    assert len(later) > 1
    for part in reversed(later):
        part.unlink()
        assert findings(folder) == [("missing-data", part.name)]


def test_a_runs_folder_is_not_judged_by_its_other_checkpoints(trainer, copy):
    run = copy(trainer / "run")
    assert report(run)["newest_sound"] == str(run / "checkpoint-1")
    save_file({"weight": torch.ones(2)}, run / "model.safetensors")
    remove(run / "checkpoint-1", "trainer_state.json")
    document = report(run)
    assert document["findings"] == []
    assert [(each["step"], each["sound"]) for each in document["checkpoints"]] == [(1, False)]
    assert any("inspect each by itself: `checkpoint-1`" in note for note in document["notes"])


def test_a_loop_of_ones_own_needs_no_trainer_state(tmp_path):
    (folder := tmp_path / "checkpoint-5").mkdir()
    save_file({"weight": torch.ones(2)}, folder / "model.safetensors")
    for name in ("optimizer.pt", "scheduler.pt", "rng_state.pth"):
        torch.save({"step": 5}, folder / name)
    assert findings(folder) == []


def no_verdict(path):
    """The files that were not read."""
    result = invoke(path)
    assert (result.exit_code, "sound" in result.output.splitlines()[-1]) == (2, False)
    return json.loads(invoke(path, "--output-format", "json").stdout)["unread"]


def test_data_that_cannot_be_read_is_not_called_sound(tmp_path):
    save_file({"weight": torch.ones(2)}, tmp_path / "model.safetensors")
    (tmp_path / "README.md").write_text("A model.")
    (tmp_path / "events.out.tfevents.1").write_bytes(bytes(20))
    assert findings(tmp_path) == []
    (tmp_path / "moments").mkdir()
    np.save(tmp_path / "moments" / "rank0.npy", np.zeros(3))
    assert no_verdict(tmp_path) == ["moments/rank0.npy"]
    (tmp_path / "config.json").write_text("{")
    assert findings(tmp_path) == [("damaged-data", "config.json")]


class Unchanged(StreamTransformExtension):
    registry_name = staticmethod(lambda: "stream.unchanged")
    from_descriptor = staticmethod(lambda version: Unchanged())

    def get_descriptor(self):
        return "stream.unchanged/1"

    def transform_to(self, output):
        return output

    def transform_from(self, input):
        return input


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_dcp_data_that_an_extension_encoded_is_not_called_sound(tmp_path):
    dcp.save({"weight": torch.ones(2)}, storage_writer=dcp.FileSystemWriter(tmp_path, _extensions=[Unchanged()]))
    assert no_verdict(tmp_path) == ["__0_0.distcp"]


def optimizer_file(rank):
    return f"bf16_zero_pp_rank_{rank}_mp_rank_00_optim_states.pt"


def zero3(root, tag="global_step1", *, master=None, moment=None):
    """The names and keys of `DeepSpeedEngine.save_checkpoint` under ZeRO-3, for three ranks."""
    (root / tag).mkdir()
    (root / "latest").write_text(tag)
    for rank in range(3):
        module = {"a.weight": torch.empty(0), "b.weight": torch.empty(0), "mask": torch.full((2, 2), -torch.inf)}
        model = {"module": module, "buffer_names": ["mask"], "param_shapes": [{"a.weight": torch.Size([8, 8])}]}
        torch.save(model, root / tag / f"zero_pp_rank_{rank}_mp_rank_00_model_states.pt")
        moments = {"exp_avg": moment if rank == 2 and moment is not None else torch.zeros(8)}
        optimizer = {
            "partition_count": 3,
            "loss_scaler": range(2),  # stands for DeepSpeed's own classes
            "optimizer_state_dict": {"state": {0: moments}, "param_groups": [{"params": [0]}]},
            "fp32_flat_groups": [master if rank == 2 and master is not None else torch.zeros(8)],
        }
        torch.save({"optimizer_state_dict": optimizer}, root / tag / optimizer_file(rank))
    return root / tag


def test_deepspeed_folder_and_its_tag_are_judged(tmp_path):
    tag = zero3(tmp_path)
    for path in (tmp_path, tag):
        assert (report(path)["format"], findings(path)) == ("DeepSpeed directory", [])
    assert entry(report(tag), optimizer_file(0), "optimizer_state_dict", "fp32_flat_groups", 0)["shape"] == [8]


def test_deepspeed_shards_that_are_cut_or_absent(tmp_path):
    tag = zero3(tmp_path)
    save_file({"weight": torch.ones(2)}, tmp_path / "model.safetensors")
    (tmp_path / "trainer_state.json").write_text("{}")
    last = tag / optimizer_file(2)
    last.write_bytes(last.read_bytes()[:100])
    assert findings(tmp_path) == [("cut-data", f"global_step1/{last.name}")]
    last.unlink()
    assert findings(tag) == [("missing-data", last.name)]
    remove(tag, "*optim_states.pt")
    assert findings(tag) == [("missing-data", "zero_pp_rank_0_mp_rank_00_optim_states.pt")]


def test_deepspeeds_latest_decides_which_tag_is_judged(tmp_path):
    remove(zero3(tmp_path), optimizer_file(1))
    newest = zero3(tmp_path, "global_step2")
    assert findings(tmp_path) == []
    shutil.rmtree(newest)
    assert findings(tmp_path) == [("missing-data", "global_step2")]


@pytest.mark.parametrize(
    ("tensors", "last_key"),
    [
        ({"master": torch.full((8,), torch.nan)}, [0]),
        ({"master": torch.tensor([0.0] * 7 + [torch.nan])}, []),  # padding
        ({"moment": torch.tensor([0.0] * 7 + [torch.inf])}, ["exp_avg"]),
    ],
)
def test_deepspeed_partitions_that_are_not_finite(tmp_path, tensors, last_key):
    found = findings(zero3(tmp_path, **tensors))
    assert [(code, file, keys[-1]) for code, file, *keys in found] == [
        ("FSDP113", optimizer_file(2), key) for key in last_key
    ]
