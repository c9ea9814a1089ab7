"""`check` and `describe` on live objects."""

import argparse
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
from torch.distributed.fsdp import StateDictType, fully_shard
from torch.distributed.fsdp.wrap import ModuleWrapPolicy

from fsdplint.runtime import CheckpointError, CheckpointWarning, check, describe, sanitize, save
from fsdplint_runtime import private
from tests.runtime.jobs import SOURCES, device, on_ranks, rank
from tests.runtime.training import Net, build, fsdp1, fsdp2, mesh, train


def found(state, sink="torch.save"):
    return [(finding.code, finding.path) for finding in check(state, sink)]


def test_findings_give_the_way_to_the_culprit():
    holder = argparse.Namespace(parts=[1, nn.Linear(1, 1)])
    state = {"a": {3: (holder,)}, "best": np.float32(1), "fine": [{1}, torch.ones(2), torch.float32], "f": lambda: 0}
    assert sorted(found(state)) == [
        ("FSDP101", 'state["a"][3][0].parts[1]'),
        ("FSDP108", 'state["a"][3][0]'),
        ("FSDP108", 'state["best"]'),
        ("FSDP108", 'state["f"]'),
    ]
    assert found(state, "guard") == [("FSDP108", 'state["f"]')]
    (finding,) = check({"f": lambda: 0})
    assert (finding.name, finding.severity) == ("unloadable-value", "error") and "cannot pickle" in finding.message


def test_a_type_that_the_job_allows_is_no_finding():
    with torch.serialization.safe_globals([argparse.Namespace]):
        assert found({"args": argparse.Namespace(a=1)}) == []


def test_an_unknown_sink_is_named():
    with pytest.raises(ValueError, match="'pickle'"):
        check({}, sink="pickle")


@on_ranks()
def test_sound_states_have_no_findings():
    for wrapper in ("ddp", "fsdp1", "fsdp1-orig", "fsdp1-no-shard", "fsdp2", "fsdp2-checkpointed-compiled"):
        state = train(build(wrapper), 1)
        assert found(state, "guard") == [] and found(sanitize(state)) == []
        assert found({"model": state["model"]}, "dcp") == []
        if not wrapper.startswith("fsdp2"):
            assert found({"model": state["model"].state_dict()}) == []
        if wrapper in ("ddp", "fsdp1-no-shard"):
            assert found({"optimizer": state["optimizer"].state_dict()}) == []
            assert found(dict(state["model"].named_parameters())) == []
    other = Net()  # its optimizer fits the sharded model's shapes, but is not stale
    assert found({"model": build("fsdp2")["model"], "optimizer": torch.optim.Adam(other.parameters())}, "guard") == []


@on_ranks()
def test_faults_are_seen_by_one_rank_alone():
    flat, orig, two = (train(build(wrapper), 1) for wrapper in ("fsdp1", "fsdp1-orig", "fsdp2"))
    inner = [each["model"].module.state_dict() for each in (flat, orig)]
    with FSDP.state_dict_type(flat["model"], StateDictType.LOCAL_STATE_DICT):
        slices = flat["model"].state_dict()
    weights = {name: value for name, value in two["model"].state_dict().items() if name.endswith("weight")}
    if rank() == 0:
        assert found({"hparams": {"net": flat["model"].module}}) == [("FSDP104", 'state["hparams"]["net"].layers[0]')]
        assert found([two["model"]]) == [("FSDP101", "state[0]")]
        assert found({"w": weights}) == found({"w": two["model"].state_dict()}) == [("FSDP105", 'state["w"]')]
        assert found({"w": weights}, "dcp") == []
        assert found({"w": slices}) == [("FSDP105", 'state["w"]')]
        for state in (flat, orig, two):
            assert found({"o": state["optimizer"].state_dict()}) == [("FSDP106", 'state["o"]')]
        for leaked in (*inner, dict(flat["model"].named_parameters()), next(orig["model"].parameters())):
            assert found({"w": leaked}) == found({"w": leaked}, "guard") == [("FSDP107", 'state["w"]')]
        assert found({"a": flat["model"], "b": orig["model"]}, "fabric") == [("FSDP602", 'state["b"]')]
    dist.barrier()
    with pytest.raises(CheckpointError, match="FSDP107"):
        save({"w": inner[0]}, "last")


@on_ranks()
def test_faults_of_the_wrap():
    def net():
        torch.manual_seed(0)
        return Net().to(device(), memory_format=torch.contiguous_format)

    for wrap, stale in ((fsdp1, True), (fsdp2, True), (lambda model: fsdp1(model, use_orig_params=True), False)):
        model = net()
        optimizer = torch.optim.Adam(model.parameters())
        assert found({"m": wrap(model), "o": optimizer}, "guard") == [("FSDP401", 'state["o"]')] * stale
    for kind in ("flat", "original", "fsdp2"):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Embedding(8, 4), nn.Linear(4, 8)).to(device())
        model[1].weight = model[0].weight
        if kind == "fsdp2":
            fully_shard(model[0], mesh=mesh())
            fully_shard(model, mesh=mesh())
        else:
            model = fsdp1(model, auto_wrap_policy=ModuleWrapPolicy({nn.Embedding}), use_orig_params=kind == "original")
        assert found({"m": model}, "guard") == [("FSDP403", 'state["m"][1].weight')]
    wraps = [lambda m: fsdp1(m, ignored_states=[m.head.bias]), lambda m: fsdp2(m, ignored_params={m.head.bias})]
    for wrap in wraps if torch.__version__ >= "2.7" else wraps[:1]:
        model = wrap(net())
        assert found({"m": model}, "guard") == [("FSDP404", 'state["m"].head')]
        with pytest.warns(CheckpointWarning, match="FSDP404"):
            save({"m": model}, "last")
        model.head.bias.requires_grad_(False)
        assert found({"m": model}, "guard") == []


@on_ranks()
def test_describe():
    for wrapper in ("fsdp1", "fsdp1-orig", "fsdp1-compiled", "fsdp2", "ddp"):
        table = describe(build(wrapper)["model"])
        rows = {row.name: row for row in table.rows}
        assert {name: row.shape for name, row in rows.items()} == {n: p.shape for n, p in Net().named_parameters()}
        assert rows["embed.weight"].ties == ("head.weight",)
        units = [rows[name].unit for name in ("scale", "layers.1.up.bias")]
        assert units == ([None, None] if wrapper == "ddp" else ["(root)", "layers.1"])
        held = torch.tensor([row.held for row in table.rows], device=device())
        dist.all_reduce(held)
        assert held.tolist() == [row.elements * (2 if wrapper == "ddp" else 1) for row in table.rows]
        assert "tied to head.weight" in str(table) and f"Rank {rank()} of 2 holds" in str(table)
    model = Net().to(device())
    wrapped = fsdp1(model, ignored_states=[model.scale])
    inner = describe(wrapped.module)
    assert (inner.rows[0].unit, inner.rows[0].notes, inner.rows[1].unit) == (None, ("ignored by FSDP",), "(above)")


def test_an_old_torch_and_changed_internals_get_a_clear_error(monkeypatch):
    with pytest.raises(CheckpointError, match="knows the internals of torch"):
        private.fsdp.fsdp2_parameters(nn.Linear(1, 1))
    monkeypatch.setattr(torch, "__version__", "2.1.0")
    private.require_torch.cache_clear()
    with pytest.raises(CheckpointError, match=r"needs torch .* this is 2\.1\.0"):
        check({})


def test_the_guard_imports_only_what_is_used(tmp_path):
    script = """
import sys
from fsdplint.runtime import CheckpointError, watch
assert "torch" not in sys.modules
from fsdplint.runtime import *
save({"step": 1}, "last"), load({}, "last"), check({}), preflight({}, ".")
assert not {"libcst", "lightning", "pytorch_lightning", "accelerate", "transformers"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env={**os.environ, "PYTHONPATH": SOURCES}, check=True)
