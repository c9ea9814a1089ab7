"""A fault is found under whatever name its function is called."""

import pytest

from fsdplint.engine import Checker
from fsdplint.project.settings import Settings
from tests.engine.projects import check, write

HEAD = "import functools\nimport torch\nimport torch.distributed as dist\n"
FILLER = "".join(f"    x{number} = {number}\n" for number in range(45))
GUARDED = "def main():\n    if dist.get_rank() == 0:\n        {}\n\n\nmain()\n"
WAITS = f"{HEAD}def wait():\n{FILLER}    dist.barrier()\n"
CALLS = {
    "import as": ("from torch.distributed import (\n    barrier as meet,\n)\n", "meet()", ""),
    "assigned": ("meet = dist.barrier\n", "meet()", ""),
    "assigned in a function": ("", "meet = dist.barrier\n        meet()", ""),
    "partial": ("", "functools.partial(dist.barrier)()", ""),
    "own function": ("from other import wait as meet\n", "meet()", WAITS),
    "passed on": ("from other import meet\n", "meet()", "from torch.distributed import barrier as meet\n"),
    "inherited constructor": (
        "from other import Base\nclass Meeting(Base): pass\n",
        "Meeting()",
        f"{HEAD}class Base:\n  def __init__(self):\n{FILLER}    dist.barrier()\n",
    ),
}
BUILDERS = {
    "alias": "return Sharded(torch.nn.Linear(2, 2))",
    "chosen": "kind = Sharded if flag else Sharded\n    return kind(torch.nn.Linear(2, 2))",
    "by its full name": "return [torch.distributed.fsdp.FullyShardedDataParallel][0](torch.nn.Linear(2, 2))",
}


@pytest.mark.parametrize(("top", "call", "other"), CALLS.values(), ids=CALLS)
def test_a_collective_under_another_name(tmp_path, top, call, other):
    write(tmp_path, {"main.py": HEAD + top + GUARDED.format(call), "other.py": other})
    assert [each.code for each in check(tmp_path).diagnostics] == ["FSDP201"]


@pytest.mark.parametrize("body", BUILDERS.values(), ids=BUILDERS)
def test_a_wrap_under_another_name(tmp_path, body):
    files = {
        "compat.py": "from torch.distributed.fsdp import FullyShardedDataParallel as Sharded\n",
        "building.py": f"import torch\nfrom compat import Sharded\ndef build(flag=True):\n{FILLER}    {body}\n",
        "main.py": f"{HEAD}from building import build\nmodel = build()\n" + GUARDED.format("model.state_dict()"),
    }
    write(tmp_path, files)
    assert [each.code for each in check(tmp_path).diagnostics] == ["FSDP201"]


def test_a_walk_starts_in_scripts_and_not_in_plain_files_that_only_call_on(tmp_path, analysed):
    write(tmp_path, {f"layer{n}.py": f"from other import wait\ndef layer{n}(): wait()\n" for n in range(30)})
    files = {
        "other.py": f"{WAITS}def first():\n    return dist.get_rank() == 0\n",
        "glue.py": f"from other import first, wait\ndef finish():\n{FILLER}    if first():\n        wait()\n",
        "job.py": "import glue\ndef go(): glue.finish()\ngo()\n",
    }
    write(tmp_path, files)
    assert [each.code for each in check(tmp_path).diagnostics] == ["FSDP201"]
    assert analysed == ["glue.py", "job.py", "other.py"]


def test_a_script_that_nothing_imports_is_checked_alone(tmp_path, analysed):
    script = f"{HEAD}from other import wait\n" + GUARDED.format("wait()")
    write(tmp_path, {"one.py": script, "two.py": script, "other.py": WAITS})
    checker = Checker(Settings(str(tmp_path)), cache=False, jobs=1)
    assert [each.code for each in checker.check([tmp_path / "one.py"]).diagnostics] == ["FSDP201"]
    assert analysed == ["one.py"]
    assert len(checker.check([tmp_path / "other.py"]).diagnostics) == 2


@pytest.mark.parametrize(("ignore", "is_alone"), [((), False), (("ALL",), True)])
def test_a_finding_in_a_helper_brings_in_its_other_callers_only_if_it_is_shown(tmp_path, analysed, ignore, is_alone):
    script = "import torch\nfrom kit import store\nstore(torch.optim.SGD(torch.nn.Linear(1, 1).parameters()))\n"
    helper = "import torch\ndef store(optimizer):\n    torch.save({'optimizer': optimizer}, input())\n"
    write(tmp_path, {"one.py": script, "two.py": script, "kit.py": helper})
    Checker(Settings(str(tmp_path), ignore=ignore), cache=False, jobs=1).check([tmp_path / "one.py"])
    assert ("two.py" not in analysed) is is_alone


@pytest.mark.parametrize(("use", "walked"), [("print(state)", 1), ("torch.nn.Linear(1, 1).load_state_dict(state)", 2)])
def test_its_neighbours_are_checked_if_what_they_save_can_put_a_finding_in_it(tmp_path, analysed, use, walked):
    start = "import torch\nfrom kit.files import read\nif __name__ == '__main__':\n"
    files = {"one.py": f"{start}    state = read()\n    {use}\n", "two.py": f"{start}    torch.save({{}}, 'last.pt')\n"}
    write(tmp_path, {**files, "kit/files.py": "import torch\ndef read():\n    return torch.load('last.pt')\n"})
    Checker(Settings(str(tmp_path)), cache=False, jobs=1).check([tmp_path / "one.py"])
    assert len(analysed) == walked


def test_a_setting_makes_tests_entry_points(tmp_path):
    write(tmp_path, {"test_it.py": HEAD + "def test_it():\n    if dist.get_rank() == 0:\n        dist.barrier()\n"})
    found = [Checker(Settings(str(tmp_path), check_tests=asked)).check([tmp_path]) for asked in (False, True)]
    assert [len(report.diagnostics) for report in found] == [0, 1]
