"""The summary, the folded tree, and folders of checkpoints."""

import json
import os

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from tests.checkpoints.asking import invoke, report


def training_state(steps=2, rate=0.1):
    model = nn.Linear(2, 2)
    optimizer = torch.optim.Adam([{"params": [model.weight]}, {"params": [model.bias], "lr": 0.5}], lr=rate)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 100)
    for _ in range(steps):
        model(torch.ones(2)).sum().backward()
        optimizer.step()
    return {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "scheduler": scheduler.state_dict()}


def saved(path, state):
    path.parent.mkdir(exist_ok=True)
    torch.save(state, path)
    return path


def lacks(path):
    return {lack["part"]: lack["outcome"] for lack in report(path)["summary"]["resume"]["lacks"]}


def test_a_whole_state(tmp_path):
    state = {**training_state(rate=torch.tensor(0.25)), "step": torch.tensor(1200), "epoch": 3}
    path = saved(tmp_path / "last.pt", {**state, "rng": torch.get_rng_state(), "args": {"world_size": 8}})
    assert invoke(path).output.splitlines()[1:6] == [
        '  step            1200, from checkpoint["step"]; epoch 3',
        "  world size      not recorded",
        "  learning rates  0.25, 0.5",
        "  parts           weights, optimizer, scheduler, random states, step",
        "  resume          possible; it lacks nothing",
    ]
    summary = report(path)["summary"]
    assert (summary["step"], summary["epoch"], summary["learning_rates"]) == (1200, 3, [0.25, 0.5])


def test_a_scheduler_is_missed_only_if_the_optimizer_had_one(tmp_path):
    state = training_state()
    del state["scheduler"]
    assert lacks(saved(tmp_path / "a.pt", state))["scheduler"] == "inexact"
    state["optimizer"] = torch.optim.SGD(nn.Linear(2, 2).parameters()).state_dict()
    assert lacks(saved(tmp_path / "a.pt", state))["scheduler"] == "possible"


def test_an_export_is_sound_and_cannot_be_resumed_from(tmp_path):
    save_file({"opt.weight": torch.ones(2), "ema.weight": torch.ones(2)}, path := tmp_path / "model.safetensors")
    document = report(path)
    assert (document["findings"], document["summary"]["parts"]) == ([], ["weights"])
    assert document["summary"]["resume"]["outcome"] == "impossible"


@pytest.mark.parametrize(
    ("name", "extra", "expected"),
    [
        ("a.pt", {"step": 3, "global_step": 30}, 30),
        ("a.pt", {"progress": {"iteration": 7}}, 7),
        ("step_40.pt", {"config": {"step": 9}}, 40),
        ("a.pt", {"step": float("nan")}, 2),
    ],
)
def test_where_the_step_comes_from(tmp_path, name, extra, expected):
    assert report(saved(tmp_path / name, {**training_state(), **extra}))["summary"]["step"] == expected


@pytest.mark.parametrize("name", ["dcp", "guard", "guard.pt"])
@pytest.mark.parametrize("ranks", [2, 4])
def test_sharded_states(worlds, name, ranks):
    summary = report(worlds[ranks] / name)["summary"]
    assert (summary["step"], summary["world_size"], summary["learning_rates"]) == (1, ranks, [0.5])
    assert ("random states" in summary["parts"]) == name.startswith("guard")


def test_the_tree_is_folded_until_a_depth_opens_it(tmp_path):
    path = saved(tmp_path / "a.pt", {f"key{number}": {"inner": {"deep": 1}} for number in range(30)})
    shown = [
        [word in invoke(path, *options).output for word in ("key0", "key29", "inner", "deep")]
        for options in ((), *(("--depth", str(depth)) for depth in range(4)))
    ]
    assert list(map(sum, shown)) == [1, 0, 2, 3, 4]


def test_a_run_is_ordered_by_step_and_damage_is_passed_over(tmp_path):
    for step in (1000, 200, 900):
        saved(tmp_path / f"ckpt-{step}.pt", {**training_state(), "step": step})
    (tmp_path / "last.pt").symlink_to("ckpt-1000.pt")
    (tmp_path / "train.log").write_text("loss")
    assert report(tmp_path)["newest_sound"] == str(tmp_path / "ckpt-1000.pt")
    os.truncate(tmp_path / "ckpt-1000.pt", 500)
    (tmp_path / "checkpoint-1100").mkdir()
    document, result = report(tmp_path), invoke(tmp_path)
    assert [(os.path.basename(each["path"]), each["sound"]) for each in document["checkpoints"]][:4] == [
        ("ckpt-200.pt", True),
        ("ckpt-900.pt", True),
        ("last.pt", False),
        ("ckpt-1000.pt", False),
    ]
    assert result.exit_code == 1
    assert "error cut-data" in result.output
    assert "no verdict: not a checkpoint: it holds no shards or weights" in result.output
    assert result.output.endswith(f"The newest sound checkpoint, by step, is {tmp_path / 'ckpt-900.pt'}.\n")


@pytest.mark.parametrize("name", ["epoch_{}.pt", "model_step{}.bin", "step-{}/model.pt", "loss0.{1}-ckpt{0}.pt"])
def test_weights_alone_are_ordered_by_the_number_in_their_names(tmp_path, name):
    for number in (10, 9):
        saved(tmp_path / name.format(number, 99 - number), nn.Linear(2, 2).state_dict())
    assert report(tmp_path)["newest_sound"] == str(tmp_path / name.format(10, 89).partition("/")[0])


def test_the_newest_to_resume_from_may_be_older_than_the_newest_sound_one(tmp_path):
    saved(tmp_path / "a.pt", {**training_state(), "step": 5})
    saved(tmp_path / "b.pt", {"model": nn.Linear(2, 2).state_dict(), "step": 6})
    document = report(tmp_path)
    assert (document["newest_sound"], document["newest_resumable"]) == (str(tmp_path / "b.pt"), str(tmp_path / "a.pt"))


def test_a_file_for_each_part_is_one_checkpoint(tmp_path):
    for name, part in training_state().items():
        saved(tmp_path / f"{name}.pt", part)
    assert report(tmp_path)["summary"]["parts"] == ["weights", "optimizer", "scheduler"]


def test_a_folder_with_nothing_readable_has_no_verdict(tmp_path):
    (tmp_path / "\x1b[2Ja.pt").write_text("text")
    result = invoke(tmp_path)
    assert (result.exit_code, "\\x1b[2Ja.pt" in result.output) == (2, True)
    assert json.loads(invoke(tmp_path, "--output-format", "json").stdout)["newest_sound"] is None
