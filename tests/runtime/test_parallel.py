"""Pipeline stages, tensor parallelism and their mixes with FSDP2: exact resumes, and loads into any other layout."""

import copy
import os
import warnings
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe, ScheduleInterleaved1F1B
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

from fsdplint.runtime import CheckpointError, export, load, preflight, sanitize, save
from tests.runtime.jobs import device, on_ranks, rank, succeed
from tests.runtime.training import assert_same, local, mesh, seed

ALL_PAIRS = bool(os.environ.get("FSDPLINT_ALL_LAYOUTS"))  # else each checkpoint loads once at each world size
LAYERS, WIDTH = 4, 8
# Stages across the ranks, data parallel, tensor parallel, and stages on each rank.
LAYOUTS = {
    "whole": (1, 1, 1, 1),
    "pp2": (2, 1, 1, 1),
    "tp2": (1, 1, 2, 1),
    "pp2-interleaved": (2, 1, 1, 2),
    "pp4": (4, 1, 1, 1),
    "pp2-fsdp2": (2, 2, 1, 1),
    "pp2-fsdp2-interleaved": (2, 2, 1, 2),
    "pp2-tp2": (2, 1, 2, 1),
    "fsdp2-tp2": (1, 2, 2, 1),
}


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 12), nn.Linear(12, WIDTH)
        self.register_buffer("calls", torch.zeros((), dtype=torch.long))

    def forward(self, x):
        self.calls += 1
        return x + self.down(self.up(self.norm(x)).tanh())


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(3, WIDTH)
        self.layers = nn.ModuleDict({str(index): Layer() for index in range(LAYERS)})
        self.head = nn.Linear(WIDTH, 1)
        self.register_buffer("scale", torch.tensor(0.5))  # every stage keeps it

    def forward(self, x):
        x = self.embed(x) if self.embed else x
        for layer in self.layers.values():
            x = layer(x)
        return self.head(x) * self.scale if self.head else x


def part(whole, index, count):
    """As torch's tutorial and torchtitan do: a copy without the other stages' layers."""
    model = copy.deepcopy(whole)
    for name in [name for name in model.layers if int(name) * count // LAYERS != index]:
        del model.layers[name]
    model.embed, model.head = model.embed if index == 0 else None, model.head if index == count - 1 else None
    return model


def groups(models):
    parameters = [parameter for model in models for parameter in model.parameters()]
    return [{"params": [p for p in parameters if p.dim() == dims], "weight_decay": dims / 10} for dims in (1, 2)]


class Job:
    def __init__(self, layout, start=0, one_optimizer=False):
        pp, dp, tp, local_stages = LAYOUTS[layout]
        self.grid = grid = mesh(pp, dp, tp, names=("pp", "dp", "tp"))
        self.count, self.indexes = pp * local_stages, range(grid["pp"].get_local_rank(), pp * local_stages, pp)
        seed(start)
        whole = Model().to(device())
        self.models = [part(whole, index, self.count) for index in self.indexes]
        for model in self.models:
            for layer in model.layers.values() if tp > 1 else ():
                parallelize_module(layer, grid["tp"], {"up": ColwiseParallel(), "down": RowwiseParallel()})
            for unit in (*model.layers.values(), model) if dp > 1 else ():
                fully_shard(unit, mesh=grid["dp"])
        owners = [self.models] if one_optimizer else [[model] for model in self.models]
        self.optimizers = [torch.optim.AdamW(groups(models), lr=0.05, foreach=False) for models in owners]
        self.schedulers = [torch.optim.lr_scheduler.StepLR(each, 1, 0.8) for each in self.optimizers]
        held = {"model": self.models, "optimizer": self.optimizers, "scheduler": self.schedulers}
        self.state = {key: each if len(each) > 1 else each[0] for key, each in held.items()}
        self.schedule = self.pipeline() if pp > 1 else None
        seed(start + 1 + grid["dp"].get_local_rank())

    def pipeline(self):
        def example(index, first, last):
            width = first if index == 0 else last if index == self.count else WIDTH
            return torch.empty(2, width, device="meta", requires_grad=index > 0)

        stages = [
            PipelineStage(
                *(model, index, self.count, device(), example(index, 3, 1), example(index + 1, 3, 1)),
                group=self.grid["pp"].get_group(),
            )
            for model, index in zip(self.models, self.indexes, strict=True)
        ]
        if len(stages) > 1:
            return ScheduleInterleaved1F1B(stages, 4, nn.functional.mse_loss)
        return ScheduleGPipe(stages[0], 4, nn.functional.mse_loss)

    def train(self, steps):
        for _ in range(steps):
            inputs = torch.randn(8, 3, device=device())
            target = inputs.sum(1, keepdim=True)
            if self.schedule is None:
                nn.functional.mse_loss(self.models[0](inputs), target).backward()
            else:
                self.schedule.step(*[inputs] * (0 in self.indexes), target=target)
            for optimizer, scheduler in zip(self.optimizers, self.schedulers, strict=True):
                optimizer.step()
                optimizer.zero_grad()
                scheduler.step()
        return self

    def by_name(self):
        """What this rank's stages hold, whole, taken without the guard."""

        def whole(tensor):
            return (tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor).detach().cpu()

        found = {name: whole(each) for model in self.models for name, each in model.state_dict().items()}
        names = {each: name for model in self.models for name, each in model.named_parameters()}
        for optimizer, scheduler in zip(self.optimizers, self.schedulers, strict=True):
            for group in optimizer.param_groups:
                for parameter in group["params"]:
                    found |= {f"{names[parameter]}:{k}": whole(v) for k, v in optimizer.state[parameter].items()}
                    found[f"{names[parameter]}:settings"] = group["lr"], group["weight_decay"], scheduler.last_epoch
        return found


def layouts():
    return [name for name, (pp, dp, tp, _) in LAYOUTS.items() if pp * dp * tp == dist.get_world_size()]


def variants():
    return [(name, one) for name in layouts() for one in (False, True) if not one or "interleaved" in name]


def resume_and_save():
    for layout, one_optimizer in variants():
        expected = local(Job(layout, 0, one_optimizer).train(4).state)
        first = Job(layout, 0, one_optimizer)
        preflight(first.state, ".")
        first.train(2)
        for format in ("sharded", "full"):
            save(first.state, f"{layout}-{one_optimizer}.{format}", format)
        parts = [None] * dist.get_world_size()
        dist.all_gather_object(parts, first.by_name())
        if rank() == 0:
            torch.save({k: v for each in parts for k, v in each.items()}, f"{layout}-{one_optimizer}.expected")
        assert_same(local(first.train(2).state), expected)
        for format in ("sharded", "full"):
            fresh = Job(layout, 50, one_optimizer)
            load(fresh.state, f"{layout}-{one_optimizer}.{format}")
            assert_same(local(fresh.train(2).state), expected)


def reshard(sources):
    warnings.simplefilter("ignore")
    for turn, (layout, one_optimizer) in enumerate(variants()):
        for number, source in enumerate(sources if ALL_PAIRS else sources[turn :: len(variants())]):
            job = Job(layout, 50, one_optimizer)
            load(job.state, f"{source}.{'full' if number % 3 == 0 else 'sharded'}")
            expected, found = torch.load(f"{source}.expected"), job.by_name()
            held = {name.partition(":")[0] for name in found}
            wanted = {name: value for name, value in expected.items() if name.partition(":")[0] in held}
            assert_same(found, wanted, f"{source} into {layout}")
        job.train(1)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("layouts")
    for ranks in (1, 2, 4):
        succeed(resume_and_save, folder, ranks=ranks, nccl=True)
    return folder


@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_every_layout_resumes_exactly_and_loads_into_every_other(saved, ranks):
    sources = sorted(file.stem for file in saved.glob("*.expected"))
    assert len(sources) == len(LAYOUTS) + 2
    succeed(reshard, saved, ranks=ranks, nccl=True, sources=sources)


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_stock_dcp_reads_the_stages_as_one_model(saved):
    model = Model()
    optimizer = torch.optim.AdamW(groups([model]))
    weights, moments = get_state_dict(model, optimizer)
    dcp.load(state := {"model": weights, "optimizer": moments}, checkpoint_id=saved / "pp2-fsdp2-False.sharded")
    set_state_dict(model, optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"])
    expected = torch.load(saved / "pp2-fsdp2-False.expected")
    for name, parameter in model.named_parameters():
        assert torch.equal(parameter, expected[name])
        assert torch.equal(optimizer.state[parameter]["exp_avg"], expected[f"{name}:exp_avg"])


def stage(start=0):
    seed(start)
    return part(Model().to(device()), rank(), 2)


@on_ranks()
def test_stages_with_settings_of_their_own_resume_and_fit_no_other_cut():
    def make(model):
        return {"model": model, "optimizer": torch.optim.SGD(model.parameters(), lr=1 + rank(), momentum=0.5)}

    first, fresh = make(stage()), make(stage(50))
    for parameter in first["model"].parameters():
        parameter.grad = torch.ones_like(parameter)
    first["optimizer"].step()
    first["optimizer"].param_groups[0]["lr"] /= 2
    save(first, "last")
    load(fresh, "last")
    assert_same(local(fresh), local(first))
    assert sanitize(first)["model"].keys() == Model().state_dict().keys()
    with pytest.raises(CheckpointError, match="is only here"):
        load(make(Model().to(device())), "last")


@on_ranks()
def test_a_layer_that_no_stage_has_or_that_was_not_saved_is_refused():
    save({"model": stage()}, "last")
    shorter, longer = stage(), stage()
    if rank() == 1:
        del shorter.layers["3"]
        longer.layers["4"] = Layer().to(device())
    with pytest.raises(CheckpointError, match=r"no place for layers\.3\.calls"):
        load({"model": shorter}, "last")
    with pytest.raises(CheckpointError, match=r"rank 1.*lacks layers\.4\.calls"):
        load({"model": longer}, "last")


@on_ranks()
def test_stages_that_number_their_layers_anew_resume_and_are_never_taken_for_one_model():
    def renumbered(start):
        model = stage(start)
        model.layers = nn.Sequential(*model.layers.values())
        return {"model": model}

    first, fresh = renumbered(0), renumbered(50)
    save(first, "last")
    load(fresh, "last")
    assert_same(local(fresh), local(first))
    for call in (lambda: sanitize(first), lambda: export(first["model"], "exported")):
        with pytest.raises(CheckpointError, match="no one value"):
            call()
    dist.destroy_process_group()
    with pytest.raises(CheckpointError, match="only into the layout that saved it"):
        load(fresh, "last", strict=False)


def test_the_stored_sample_of_two_stages_still_loads():
    model = nn.ModuleDict({name: nn.Linear(1, 1, bias=False) for name in "01"})
    optimizer = torch.optim.SGD(model.parameters(), lr=1, momentum=0.5)
    load({"model": model, "optimizer": optimizer}, Path(__file__).parent / "data" / "v2" / "stages.pt")
    assert [(p.item(), optimizer.state[p]["momentum_buffer"].item()) for p in model.parameters()] == [(0.5, 1), (1, 2)]
