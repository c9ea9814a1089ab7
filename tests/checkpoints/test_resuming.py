"""What `inspect` says of a resume, held against what the library did when it really resumed."""

import json

import pytest

from tests.checkpoints.asking import invoke, report


def happened(path):
    """The error that the resume raised, or else the parts that some rank did not get back."""
    outcomes = [json.loads(path.with_name(f"{path.name}.{rank}.json").read_text()) for rank in range(2)]
    return outcomes[0] if isinstance(outcomes[0], str) else {*outcomes[0], *outcomes[1]}


def check(path, framework, real, outcome, words, status):
    assert happened(path) == real
    resume, result = report(path)["summary"]["resume"], invoke(path)
    assert (resume["framework"], resume["outcome"], result.exit_code) == (framework, outcome, status)
    assert words in result.output
    if outcome != "possible" and not status:
        assert "The checkpoint is sound, but a run cannot be resumed from it" in result.output


BOTH, RNG = {"optimizer", "scheduler"}, {"random states"}


@pytest.mark.parametrize(
    ("name", "real", "outcome", "words", "status"),
    [
        ("whole", set(), "possible", "it lacks nothing", 0),
        ("only-model", BOTH | RNG, "inexact", "It was saved with `save_only_model`", 0),
        ("export", "FileNotFoundError", "impossible", "It is an export of the weights", 0),
        ("no-state", "FileNotFoundError", "impossible", "without trainer_state.json", 1),
        ("half-written", "FileNotFoundError", "impossible", "The save did not finish", 1),
        ("no-weights", "ValueError", "impossible", "it finds no weights", 1),
        ("no-optimizer", BOTH, "inexact", "no optimizer.pt. The Trainer raises no error, and starts both", 0),
        ("no-scheduler", BOTH, "inexact", "no scheduler.pt. The Trainer raises no error, and starts both", 0),
        ("no-first-rng", RNG, "inexact", "no rng_state_0.pth", 0),
        ("no-last-rng", RNG, "inexact", "no rng_state_1.pth", 0),
    ],
)
def test_trainer(resumed, name, real, outcome, words, status):
    check(resumed / f"trainer-{name}", "Transformers Trainer", real, outcome, words, status)


@pytest.mark.parametrize(
    ("name", "real", "outcome", "words", "status"),
    [
        ("whole", set(), "possible", "it lacks nothing", 0),
        ("no-weights", "FileNotFoundError", "impossible", "it finds no weights", 0),
        ("no-optimizer", "FileNotFoundError", "impossible", "no optimizer.bin", 0),
        ("no-scheduler", "FileNotFoundError", "inexact", "raises if the job has prepared its scheduler", 0),
        ("own-scheduler", {"scheduler"}, "inexact", "otherwise the schedule starts again", 0),
        ("no-first-rng", RNG, "inexact", "no random_states_0.pkl", 0),
        ("half-written", RNG, "inexact", "no random_states_0.pkl", 1),
    ],
)
def test_accelerate(resumed, name, real, outcome, words, status):
    check(resumed / f"accelerate-{name}", "Accelerate", real, outcome, words, status)


@pytest.mark.parametrize(
    ("kinds", "name", "real", "outcome", "words", "status"),
    [
        ("plain full sharded", "whole", RNG, "possible", "random states: Lightning saves none", 0),
        ("plain full sharded", "weights-only", "KeyError", "impossible", "saved with `save_weights_only`", 0),
        ("plain full", "no-state_dict", "KeyError", "impossible", "no `state_dict`", 0),
        ("plain full", "no-lr_schedulers", "KeyError", "impossible", "no `lr_schedulers`", 0),
        ("plain full", "no-loops", {"step"} | RNG, "inexact", "counts from step 0 again", 0),
        ("plain", "no-optimizer_states", "KeyError", "impossible", "no `optimizer_states`", 0),
        ("full", "no-optimizer_states", {"optimizer"} | RNG, "impossible", "under FSDP it starts the optimizer", 0),
        ("sharded", "half-written", "ValueError", "impossible", "without meta.pt", 1),
    ],
)
def test_lightning(lightning_resumed, kinds, name, real, outcome, words, status):
    for kind in kinds.split():
        check(lightning_resumed / f"{kind}-{name}.ckpt", "Lightning", real, outcome, words, status)


def test_a_trainers_sharded_checkpoint_lacks_nothing(trainer):
    summary = report(trainer / "run" / "checkpoint-1")["summary"]
    assert (summary["step"], summary["world_size"], summary["resume"]["lacks"]) == (1, 2, [])
