"""Faults whose fix is safe in plain code, in surroundings where the usual edit would change more than the fault."""

import textwrap

import pytest

from fsdplint.fixing.apply import fix_all
from tests.fixing.sources import sides
from tests.fixing.test_safety import SET_UP, findings
from tests.rules.markdown import CURRENT, Project, fix_kind, with_imports

SAVE = "torch.save(model.state_dict(), 'a.pt')"
FABRIC = "fabric = L.Fabric(devices=2, strategy='fsdp')\nnet = fabric.setup(nn.Linear(2, 2))\n"
LOOP = "for step in range(9):\n    train()\n"
RACE = "state = model.state_dict()\n{}\n    if rank == 0:\n        torch.save(state, 'a.pt')\n{}\ntorch.load('a.pt')"
LATE = "net = nn.Linear(4, 4)\n{}\nnet = FSDP(net)\nnet(torch.ones(4)).sum().backward()\noptimizer.step()"

SAFE = {
    "a variable that all ranks delete is set on all": """
        + states = model.state_dict()
          if rank == 0:
        -     states = model.state_dict()
              torch.save(states, "a.pt")
          dist.barrier()
          del states
        """,
    "what the guarded rank frees, the others free too": """
          for step in range(9):
              train()
        +     states = model.state_dict()
              if rank == 0:
        -         states = model.state_dict()
                  torch.save(states, "a.pt")
                  del states
        +     states = None
        """,
    "the copy is freed before a function that trains": """
        + state_dict = model.state_dict()
          if rank == 0:
        -     torch.save(model.state_dict(), "a.pt")
        +     torch.save(state_dict, "a.pt")
        + del state_dict
          train()
        """,
    "an assignment does not pass another to its variable": """
        + state_dict = model.state_dict()
          if rank == 0:
              states = {}
        -     states = model.state_dict()
        +     states = state_dict
              torch.save(states, "a.pt")
        """,
    "a barrier stays below a print": """
          if rank == 0:
              print("download")
        -     dist.barrier()
        + dist.barrier()
        """,
    "and below a statement without a call": """
          if rank == 0:
              assert os.environ["DATA"]
        -     dist.barrier()
        + dist.barrier()
        + if rank == 0:
              print("go")
        """,
    "and below the other ranks' work": """
          if rank != 0:
              os.makedirs("cache")
        - else:
        -     dist.barrier()
        + dist.barrier()
        """,
    "a gather stays below the start of a timer": """
          if rank == 0:
              start = time.time()
        + state_dict = model.state_dict()
        + if rank == 0:
        -     torch.save(model.state_dict(), "a.pt")
        +     torch.save(state_dict, "a.pt")
              print(time.time() - start)
        """,
    "and below what makes room for it": """
          cache = torch.ones(8)
          if rank == 0:
              del cache
        + state_dict = model.state_dict()
        + if rank == 0:
        -     torch.save(model.state_dict(), "a.pt")
        +     torch.save(state_dict, "a.pt")
        """,
    "a save stays between its messages": """
          fabric = L.Fabric(devices=2, strategy="fsdp")
          net = fabric.setup(nn.Linear(2, 2))
          if fabric.global_rank == 0:
              print("saving")
        -     fabric.save("a", {"net": net})
        + fabric.save("a", {"net": net})
        + if fabric.global_rank == 0:
              print("saved")
        """,
}


def guarded(*lines):
    return "if rank == 0:\n" + textwrap.indent("\n".join(lines), "    ")


# Each with a part of the reason.
UNSAFE = {
    "a deleted variable that one rank sets": (
        guarded("state = {'model': model.state_dict()}", "torch.save(state, 'a.pt')") + "\ndel state, model",
        "`state`, which they have not set",
    ),
    "a read of one": (guarded("path = 'a.pt'", SAVE) + "\nprint(path)", "`path`, which they have not set"),
    "a barrier that only rank 0 skips": ("if rank != 0:\n    dist.barrier()\ntrain()", "go first"),
    "an earlier argument": (
        "import job\n" + guarded("torch.save([job.swap(), model.state_dict()], 'a.pt')"),
        "before `job.swap`",
    ),
    "a store through another name": ("w = model.module.weight\n" + guarded("w.data = w * 2", SAVE), "do not wait"),
    "an operator that works in place": ("w = model.module.weight\n" + guarded("w *= 2", SAVE), "do not wait"),
    "a yield": (f"def steps():\n    if rank == 0:\n        yield\n        {SAVE}\nlist(steps())", "do not wait"),
    "a check before a save": (
        FABRIC + guarded("assert os.environ['OVERWRITE']", "fabric.save('a', {'net': net})"),
        "do not wait",
    ),
    "two models in turn": (
        "other = FSDP(nn.Linear(2, 2))\n" + guarded(SAVE, "torch.save(other.state_dict(), 'b.pt')"),
        "in memory at once",
    ),
    "a predicate that holds more than the rank": (
        f"def is_main(step):\n    return rank == 0 and step % 3 == 0\n{LOOP}    if is_main(step):\n        {SAVE}",
        "no longer depends",
    ),
    "a barrier that a caught error skips": (RACE.format("try:", "except OSError:\n    pass"), "catches an error"),
    "a barrier under a lock": (RACE.format("import filelock\nwith filelock.FileLock('a'):", ""), "at once"),
    "a caught error of a function of any name": (
        "import job\ntry:\n    job.run(model)\nexcept OSError:\n    pass\n" + guarded(SAVE),
        "a caught error",
    ),
    "a function that reads what moves": (
        LATE.format("def print_rate():\n    print(optimizer)\noptimizer = SGD(net.parameters())\nprint_rate()"),
        "`print_rate()`",
    ),
    "a class that may reach the model": (
        LATE.format("from job import Pruner\noptimizer = SGD(net.parameters())\nPruner()"),
        "`Pruner()`",
    ),
}

REFUSED = {
    "a rank test that binds a name": "if (own := dist.get_rank()) == 0:\n    dist.barrier()\nprint(own)",
    "a barrier on a shared line": guarded("if os.environ['A']: print('a'); dist.barrier()"),
    "a context on the same line": guarded(f"with FSDP.state_dict_type(model, StateDictType.FULL_STATE_DICT): {SAVE}"),
    "a loop on the same line": guarded(f"for _ in range(2): {SAVE}"),
    "an assignment on the same line": "other = FSDP(nn.Linear(2, 2))\n" + guarded(f"model = other; {SAVE}"),
    "two barriers below an exit": (
        "def end():\n    if rank != 0:\n        return\n    dist.barrier()\n    print('a')\n    dist.barrier()\nend()"
    ),
    "a global that a guarded call changes": (
        "due = True\ndef done():\n    global due\n    due = False\n"
        "if rank == 0 and due:\n    done()\n    dist.barrier()\n    print('a')"
    ),
    "an exit that holds a lock": (
        "from job import lock\n"
        "def end():\n    with lock:\n        if rank != 0:\n            return\n    dist.barrier()\nend()"
    ),
}

# NAME stands for each of the names in turn, which must make no difference.
NAMES = ["helper", "print_stats", "info", "log_state", "get", "is_initialized", "load_config", "all_reduce", "args"]
DUE = f"    if rank == 0 and {{}}:\n        {SAVE}"
NAMED = {
    "a function that prints": ("def NAME():\n    print('saving')\n" + guarded("NAME()", SAVE), True),
    "a function that prunes": ("def NAME():\n    model.module.bias.data = None\n" + guarded("NAME()", SAVE), False),
    "a function out of view": ("import job\n" + guarded("job.NAME('a')", SAVE), False),
    "a method that prunes": (
        "class Job:\n    def NAME(self, key):\n        model.module.bias.data = None\njob = Job()\n"
        + guarded("job.NAME('a')", SAVE),
        False,
    ),
    "a library's function": ("from os import makedirs as NAME\n" + guarded("NAME('a')", SAVE), True),
    "a logger": ("import logging\nNAME = logging.getLogger()\n" + guarded("NAME.error('a')", SAVE), True),
    "a context out of view": ("import job\n" + guarded("with job.NAME():", f"    {SAVE}"), False),
    "a result out of view": (f"import job\ndue = job.NAME('a')\n{LOOP}" + DUE.format("due"), False),
    "the command line": (
        f"import job\nNAME = argparse.ArgumentParser().parse_args()\n{LOOP}    job.see(NAME)\n"
        + DUE.format("NAME.due"),
        True,
    ),
    "another object": (f"import job\nNAME = job.make()\n{LOOP}    job.see(NAME)\n" + DUE.format("NAME.due"), False),
}


@pytest.mark.parametrize("name", SAFE)
def test_safe(tmp_path, name):
    before, after = sides(SAFE[name])
    text = with_imports(SET_UP + before)
    [change] = fix_all(Project(tmp_path, {"requirements.txt": CURRENT, "main.py": text}).check, unsafe=False).changes
    assert change.after.decode() == text.removesuffix(before) + after


@pytest.mark.parametrize("name", UNSAFE)
def test_unsafe(tmp_path, name):
    program, reason = UNSAFE[name]
    [found] = findings(tmp_path, SET_UP + program)
    assert fix_kind(found) == "unsafe"
    assert reason in found.repair.message


@pytest.mark.parametrize("name", REFUSED)
def test_no_fix(tmp_path, name):
    [found] = findings(tmp_path, SET_UP + REFUSED[name])
    assert found.repair is None


@pytest.mark.parametrize("shape", NAMED)
def test_a_name_does_not_decide_whether_a_fix_is_safe(tmp_path, shape):
    program, safe = NAMED[shape]
    found = {name: findings(tmp_path / name, SET_UP + program.replace("NAME", name)) for name in NAMES}
    assert {name: fix_kind(only) == "safe" for name, [only] in found.items()} == dict.fromkeys(NAMES, safe)
