"""Each kind of fault, planted in trainers that were written for GPUs. Ten of these run by default."""

import pytest

from tests.rehearsal.asking import kinds, opt_in, rehearse

TRAINERS = {
    "ddp": "torchrun --nnodes 2 --nproc-per-node 8 --rdzv-backend c10d --rdzv-endpoint head:29400 ddp.py",
    "fsdp2": "torchrun --standalone --nproc-per-node 8 fsdp2.py",
    "lightning": "python pl.py",
    "transformers": "accelerate launch --multi_gpu --num_processes 8 hf.py",
}
CODES = {
    "weights": "FSDP308",
    "optimizer": "FSDP308",
    "schedule": "FSDP303",
    "scaler": "FSDP308",
    "module": "FSDP308",
    "data": "FSDP310",
    "rng": "FSDP314",
    "crash": "FSDP312",
    "hang": "FSDP201",
    "interrupted-save": "FSDP207",
}
OTHER_CODES = {("lightning", "data"): "FSDP314"}  # its batches are none that the unbroken run had
SEVERAL = "optimizer,schedule,scaler,module,data,rng"
ALWAYS = {
    "ddp": ("", "weights", "crash", "interrupted-save", SEVERAL),
    "fsdp2": ("module", "data", "hang"),
    "lightning": ("scaler",),
    "transformers": (SEVERAL,),
}


def cases(*plants):
    return [
        pytest.param(trainer, plant, marks=() if plant in ALWAYS[trainer] else opt_in)
        for trainer in TRAINERS
        for plant in plants
    ]


@pytest.mark.parametrize(("trainer", "plant"), cases(""))
def test_a_correct_trainer_is_exact(tmp_path, trainer, plant):
    report = rehearse(tmp_path, TRAINERS[trainer])
    assert (kinds(report), report["verdict"], report["ranks"]) == ([], "exact", 2)
    assert {"weights", "optimizer", "schedule", "scaler", "module", "data", "rng"} <= set(report["compared"])
    plain = [resume for resume in report["resumes"] if not resume["interrupted"]]
    assert len(plain) == (1 if trainer == "fsdp2" else 2)  # the others have epochs
    assert all(resume["steps"] >= 3 for resume in plain)
    # Lightning writes elsewhere, and moves the file into place.
    assert ("interrupted-save" in report["compared"]) == (trainer != "lightning")


@pytest.mark.parametrize(("trainer", "plant"), cases(*CODES, SEVERAL))
def test_each_fault_is_named_and_no_other(tmp_path, trainer, plant):
    # A job that saves once is resumed once, which keeps the default run short.
    once = plant in ALWAYS[trainer] and plant != "interrupted-save"
    report = rehearse(tmp_path, f"{TRAINERS[trainer]} --plant {plant}{' --once' * once}")
    assert kinds(report) == sorted(plant.split(",")), report["faults"]
    for fault in report["faults"]:
        assert fault["code"] == OTHER_CODES.get((trainer, fault["kind"]), CODES[fault["kind"]]), fault
    if (trainer, plant) == ("fsdp2", "data"):
        [fault] = report["faults"]
        assert (fault["ranks"], fault["step"]) == ([1], 4)
        assert fault["message"].startswith("step 4 gets the batches of step 1 again; `trainer.data` is in another")
    if (trainer, plant) == ("fsdp2", "module"):
        assert report["faults"][0]["message"].startswith("`trainer.ema` ")


@opt_in
def test_a_fault_that_shows_only_past_the_first_epoch(tmp_path):
    report = rehearse(tmp_path, f"{TRAINERS['ddp']} --plant later-epoch")
    assert kinds(report) == ["data"]
    assert report["faults"][0]["message"].startswith("step 7 gets the batches of step 2 again")


@opt_in
def test_one_generator_for_all_ranks(tmp_path):
    [fault] = rehearse(tmp_path, f"{TRAINERS['ddp']} --plant one-rng --once")["faults"]
    assert (fault["kind"], fault["code"], fault["ranks"]) == ("rng", "FSDP110", [1])


@opt_in
def test_rounding_on_three_ranks_is_no_fault(tmp_path):
    report = rehearse(tmp_path, f"{TRAINERS['ddp']} --once", "--ranks", 3)
    assert (kinds(report), report["ranks"]) == ([], 3)
