import inspect
import textwrap

import pytest
import torch.distributed as dist

from fsdplint.configs import Evidence
from fsdplint.engine.program import Program
from fsdplint.engine.sources import Sources
from fsdplint.engine.verdicts import facts_of, walked
from fsdplint_rules.facts import Collective
from fsdplint_rules.library import load_library

LIBRARY = load_library()
ROWS = {
    row.short: row
    for name, row in LIBRARY.rows.items()
    if row.effect == "collective" and name == f"torch.distributed.{row.short}" and row.options["op"] != "start"
}
# These take a group, but need at most one other rank, or make a group.
NO_COLLECTIVES = ("get_", "send", "isend", "recv", "irecv", "destroy_", "new_", "shrink_")


def test_every_public_collective_has_a_row():
    functions = ((name, getattr(dist, name)) for name in dist.distributed_c10d.__all__ if name != "reduce_op")
    on_group = {name for name, f in functions if inspect.isfunction(f) and "group" in inspect.signature(f).parameters}
    assert {name for name in on_group if not name.startswith(NO_COLLECTIVES)} == ROWS.keys()


@pytest.mark.parametrize("name", ROWS)
def test_a_row_names_its_arguments_as_torch_does(name):
    parameters, row = list(inspect.signature(getattr(dist, name)).parameters), ROWS[name]
    assert row.options["op"]
    assert "group" in row.args
    assert ("asynchronous" in row.args) == ("async_op" in parameters)
    assert all(parameters[argument.position] in argument.keywords for argument in row.args.values())


@pytest.mark.parametrize(
    ("backend", "code", "blocks"),
    [
        ("'gloo'", "dist.all_reduce(t)", True),
        ("", "dist.all_reduce(t)", True),
        ("'nccl'", "dist.all_reduce(t)", False),
        ("dist.Backend.NCCL", "dist.all_reduce(t)", False),
        ("'cpu:gloo,cuda:nccl'", "dist.all_reduce(t)", True),
        ("'nccl'", "dist.all_reduce(t); t.mean().item()", True),
        ("'nccl'", "t.item(); dist.all_reduce(t); t.item()", True),
        ("'nccl'", "dist.all_reduce(t); torch.cuda.synchronize()", True),
        ("'nccl'", "dist.all_reduce(t)\nif dist.get_rank() == 0: t.item()", False),
        ("'nccl'", "dist.all_reduce(t, async_op=True).wait()", False),
        ("'nccl'", "dist.barrier()", True),
        ("'nccl'", "dist.broadcast_object_list([1])", True),
        ("'gloo'", "dist.barrier(async_op=True)", False),
        ("'gloo'", "work = dist.barrier(async_op=True); work.wait()", True),
    ],
)
def test_whether_the_host_waits(tmp_path, backend, code, blocks):
    head = f"""
        import torch, torch.distributed as dist
        dist.init_process_group({backend})
        t = torch.ones(1)
    """
    (file := tmp_path / "main.py").write_text(textwrap.dedent(head) + code + "\n")
    root, files = str(tmp_path), [str(file)]
    program = Program(Sources(root, files), LIBRARY, Evidence(root, files, lambda _: file.read_bytes()))
    assert facts_of(program, walked(program, str(file))[0]).of(Collective)[-1].blocks_host is blocks
