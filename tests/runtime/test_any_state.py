"""Every state either resumes bit for bit, or is refused by `preflight` and `save` with nothing changed.

FSDPLINT_TEST_STATES=N draws N states for each world size, where the default is enough for CI.
"""

import collections
import json
import os
import warnings
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

from fsdplint.runtime import CheckpointError, load, preflight, save
from tests.runtime.jobs import rank, succeed
from tests.runtime.states import Run, draw

COUNT = int(os.environ.get("FSDPLINT_TEST_STATES", 12))
BATCH = 50  # in one job
BEFORE, AFTER = range(2), range(2, 5)


def on_all_ranks(value):
    values = [None] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values


def each_case(step, numbers):
    """Goes on after a fault, so that one run shows them all."""
    warnings.simplefilter("ignore")
    torch.compiler.set_stance("force_eager")
    outcomes = json.loads(Path("outcomes").read_text()) if os.path.exists("outcomes") else {}
    for case in map(draw, numbers):
        if outcomes.get(str(case.number), "saved") == "saved":
            print(case)
            try:
                outcome = globals()[step](case)
            except Exception as error:
                outcome = f"FAULT in {step} of {case}: {type(error).__name__}: {error}"[:900]
            outcomes[str(case.number)] = min(on_all_ranks(outcome))
    dist.barrier()
    if rank() == 0:
        Path("outcomes").write_text(json.dumps(outcomes))


def trained(case, steps, start=0, wrapper=None):
    """None where torch or a library cannot train this, or is not installed."""
    run = outputs = None
    try:
        run = Run(case, start, wrapper)
        outputs = run.train(steps)
    except Exception as error:
        print("untrainable:", repr(error)[:200])
    return (run, outputs) if all(on_all_ranks(outputs is not None)) else (None, None)


def contents(path):
    return {file: file.read_bytes() for file in (path, *path.glob("*")) if file.is_file()}


def refuses(call, *arguments):
    try:
        call(*arguments)
    except CheckpointError as error:
        print("refused:", str(error)[:300])
        assert "state[" in str(error), f"the refusal names no value: {error}"
        return True
    return False


def stop(case):
    unbroken, outputs = trained(case, [*BEFORE, *AFTER])
    if unbroken is None:
        return "untrainable"
    run, path = trained(case, BEFORE)[0], Path(f"{case.number}.ckpt")
    save({"earlier": 1}, path, case.format)
    earlier = contents(path)
    verdicts = refuses(preflight, run.state, ".", case.format, 60), refuses(save, run.state, path, case.format, 60)
    assert verdicts in ((True, True), (False, False)), f"preflight and save refuse: {verdicts}"
    assert run.train(AFTER) == outputs[len(BEFORE) :], "the run was disturbed"
    if verdicts[0]:
        assert contents(path) == earlier
        return "refused"
    torch.save((outputs[len(BEFORE) :], run.value[0]), f"{case.number}.{rank()}")
    return "saved"


def detour(case):
    # Where this wrapper cannot hold the state, it must say so, and the checkpoint stays as it is.
    run = case.detour and trained(case, range(1), 7, case.detour)[0]
    if run and not refuses(load, run.state, f"{case.number}.ckpt", 60):
        other = {"sharded": "full", "full": "sharded"}[case.format]
        refuses(save, run.state, f"{case.number}.again", other, 60)
    return "saved"


def resume(case):
    outputs, value = torch.load(f"{case.number}.{rank()}")
    run = trained(case, range(case.number % 2), 50)[0]
    resized = os.path.exists(f"{case.number}.again")
    load(run.state, f"{case.number}.again" if resized else f"{case.number}.ckpt", 60)
    assert run.value == (value, Run(case, 0).value[1]), "the value differs"
    assert run.train(AFTER) == outputs, "the outputs differ"
    return "exact after a resize" if resized else "exact"


@pytest.mark.parametrize(("ranks", "other"), [(1, 2), (2, 3), (4, 1)])
def test_a_state_resumes_exactly_or_is_refused(tmp_path, ranks, other):
    numbers = range(ranks * 10_000, ranks * 10_000 + COUNT)
    for start in range(0, COUNT, BATCH):
        for step, size in (("stop", ranks), ("detour", other), ("resume", ranks)):
            succeed(each_case, tmp_path, ranks=size, step=step, numbers=list(numbers[start : start + BATCH]))
    outcomes = collections.Counter(json.loads((tmp_path / "outcomes").read_text()).values())
    print(*outcomes.most_common(), sep="\n")
    assert [outcome for outcome in outcomes if outcome.startswith("FAULT")] == []
    assert outcomes["exact"] and outcomes["refused"]
