"""A bound may cost precision, but it loses no event in silence."""

import pytest

from fsdplint.interpreter import limits
from tests.engine.projects import check, write

HEAD = "import torch\nimport torch.distributed as dist\nfrom torch.distributed.fsdp import FullyShardedDataParallel\n"


def codes(folder, text):
    write(folder, {"main.py": HEAD + text})
    return [(each.code, each.severity) for each in check(folder).diagnostics]


def chain(depth, last):
    """`call0` calls `call1`, and so on."""
    links = "".join(f"def call{number}(model):\n    call{number + 1}(model)\n" for number in range(depth))
    return f"{links}def call{depth}(model):\n    {last}\n"


def spending(statements):
    """A balanced call that uses up so much of an entry's bounds."""
    body = "".join(f"    x{number} = {number}\n" for number in range(99))
    return f"def meet():\n{body}    dist.barrier()\n" + "meet()\n" * (statements // 100)


def test_a_collective_below_the_deepest_walk(tmp_path):
    text = chain(limits.DEPTH + 10, "dist.barrier()") + "if dist.get_rank() == 0:\n    call0(None)\n"
    assert codes(tmp_path, text) == [("FSDP201", "error")]


def test_what_a_summary_cannot_carry_is_reported(tmp_path):
    text = chain(limits.DEPTH + 10, "model.state_dict()") + "model = FullyShardedDataParallel(torch.nn.Linear(2, 2))\n"
    assert codes(tmp_path, text + "if dist.get_rank() == 0:\n    call0(model)\n") == [("FSDP003", "warning")]


def test_a_function_past_its_bound_still_orders_the_ranks(tmp_path):
    text = spending(2 * limits.PER_FUNCTION) + 'if dist.get_rank() == 0:\n    torch.save({}, "a.pt")\n'
    assert codes(tmp_path / "waits", text + 'meet()\ntorch.load("a.pt")\n') == []
    assert codes(tmp_path / "races", text + 'torch.load("a.pt")\n') == [("FSDP204", "error")]


@pytest.mark.parametrize("calls", [1, 13, 400])
def test_a_rank_helper_is_one_at_every_call(tmp_path, calls):
    helper = "class Job:\n    def leads(self):\n        return dist.get_rank() == 0\njob = Job()\n"
    text = helper + "if job.leads():\n    print()\n" * calls + "if job.leads():\n    dist.barrier()\n"
    assert codes(tmp_path, text) == [("FSDP201", "error")]


def test_a_summary_keeps_the_ranks_of_its_collectives(tmp_path):
    busy = "".join(f"x{number} = {number}\n" for number in range(limits.PER_ENTRY))
    lopsided = "def finish():\n    if dist.get_rank() == 0:\n        dist.barrier()\n"
    assert codes(tmp_path, lopsided + busy + "finish()\n") == [("FSDP201", "error")]


def test_a_model_that_one_rank_calls_in_a_much_used_helper(tmp_path):
    body = "".join(f"    x{number} = {number}\n" for number in range(limits.PER_FUNCTION_FOR_VALUES))
    text = f"def sample(model):\n{body}    model(1)\nmodel = FullyShardedDataParallel(torch.nn.Linear(2, 2))\n"
    text += "sample(model)\n" * 3 + "if dist.get_rank() == 0:\n    sample(model)\n"
    assert codes(tmp_path, text) == [("FSDP201", "error")]
