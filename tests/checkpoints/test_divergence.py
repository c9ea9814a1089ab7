"""FSDP113: what is not finite is found in weights and moments, and nowhere else."""

import pytest
import torch
import torch.distributed.checkpoint as dcp
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import save_file
from torch import inf, nan, nn

from fsdplint.checkpoints.files import BLOCK
from fsdplint.checkpoints.floats import Tally, tally
from fsdplint.checkpoints.limits import Limits
from fsdplint.checkpoints.verdict import examine
from tests.checkpoints.asking import findings, report

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")
WRITERS = {
    "zip": torch.save,
    "legacy": lambda state, path: torch.save(state, path, _use_new_zipfile_serialization=False),
    "safetensors": save_file,
    "dcp": lambda state, path: dcp.save(state, checkpoint_id=path),
}
EIGHT_BITS = [f"float8_{name}" for name in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")]


def by_torch(tensor):
    return Tally(int(tensor.double().isnan().sum()), int(tensor.double().isinf().sum()))


def holding(value, *shape):
    tensor = torch.ones(*shape)
    tensor.view(-1)[-1] = value
    return tensor


@pytest.fixture
def saved(tmp_path):
    def save(state, writer="zip"):
        WRITERS[writer](state, tmp_path / "last")
        return tmp_path / "last"

    return save


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16", *EIGHT_BITS])
def test_counts_agree_with_torch_for_every_pattern_of_the_top_bits(dtype):
    size = getattr(torch, dtype).itemsize
    tops = [top.to_bytes(2, "little")[-size:] for top in range(2**16)]
    for low in (b"\0", b"\1"):
        data = b"".join(top.rjust(size, low) for top in tops)
        assert tally(data, dtype) == by_torch(torch.frombuffer(bytearray(data), dtype=getattr(torch, dtype)))


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16, torch.float8_e5m2])
@pytest.mark.parametrize("value", [nan, -inf])
def test_one_value_at_the_end_of_a_weight_is_found(saved, writer, dtype, value):
    shape = (2, BLOCK // 2 + 3)
    state = {"a.weight": torch.ones(shape), "b.weight": holding(value, *shape), "c.weight": torch.ones(shape)}
    path = saved({name: tensor.to(dtype) for name, tensor in state.items()}, writer)
    assert findings(path) == [("FSDP113", "b.weight")]


@pytest.mark.parametrize("writer", WRITERS)
def test_buffers_and_metrics_are_no_fault(saved, writer):
    packed = torch.arange(256, dtype=torch.uint8).repeat_interleave(2).view(torch.bfloat16).view(-1, 1)
    assert packed.isnan().any()
    state = {
        "attn.proj.weight": torch.ones(4, 4),
        "attn.mask": torch.full((4, 4), -inf).triu(1),
        "attn.bias": torch.full((1, 1, 4, 4), -inf).triu(1),
        "attn.masked_bias": torch.tensor(-inf),
        "attn.alibi.bias": holding(-inf, 4),
        "observer.min_val": torch.tensor(inf),
        "criterion.weight": holding(inf, 4),
        "four_bit.weight": packed,
        "best_loss": torch.tensor(inf),
        "threshold": torch.tensor(nan),
        "meter.exp_avg": torch.tensor(nan),
        "integers.weight": torch.full((4, 4), -1, dtype=torch.int32),
    }
    document = report(saved(state, writer))
    assert document["findings"] == []
    assert any("There is NaN in" in note for note in document["notes"])


@pytest.mark.parametrize("writer", ["zip", "dcp"])
@pytest.mark.parametrize("optimizer", [torch.optim.AdamW, torch.optim.Adagrad, torch.optim.Adafactor])
def test_a_diverged_run_gives_one_finding_for_its_weights_and_one_for_its_moments(saved, writer, optimizer):
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    optimizer = optimizer(model.parameters())
    (model(torch.ones(2)).sum() * nan).backward()
    optimizer.step()
    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "best": inf}
    assert [found[:2] for found in findings(saved(state, writer))] == [("FSDP113", "model"), ("FSDP113", "optimizer")]


def test_a_file_that_says_what_is_trained_is_believed(saved):
    state = {"gate": nn.Parameter(holding(inf, 3)), "fixed.weight": nn.Parameter(holding(inf, 3), requires_grad=False)}
    assert findings(saved(state)) == [("FSDP113", "gate")]
    optimizer = {"state": {"gate": {"exp_avg": torch.zeros(3)}}, "param_groups": [{"params": ["gate"]}]}
    model = {name: parameter.data for name, parameter in state.items()}
    [found] = report(saved({"model": model, "optimizer": optimizer}))["findings"]
    assert (found["keys"], "more" in found["message"]) == (["model", "gate"], False)


slices = st.builds(slice, st.integers(0, 2), st.integers(3, 5), st.integers(1, 2))


@settings(derandomize=True, database=None, deadline=None, max_examples=80)
@given(st.tuples(slices, slices, slices), st.permutations(range(3)), st.sampled_from(["zip", "legacy"]))
def test_a_view_is_judged_by_its_own_elements(tmp_path_factory, cuts, order, writer):
    storage = torch.randn(5, 5, 5, generator=torch.Generator().manual_seed(0)).log()
    view, path = storage[cuts].permute(order), tmp_path_factory.getbasetemp() / "view.pt"
    WRITERS[writer](view, path)
    assert examine(path, Limits()).root.non_finite == by_torch(view)
