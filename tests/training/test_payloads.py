"""What the analysis knows of the models, optimizers and schedulers in a save."""

from pathlib import Path

import pytest

from fsdplint.configs import Evidence
from fsdplint.engine.program import Program
from fsdplint.engine.sources import Sources
from fsdplint_rules.library import load_library

HEAD = """
import argparse, copy, torch
from torch import nn
from torch.distributed.checkpoint.state_dict import get_model_state_dict, get_optimizer_state_dict
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel as DDP
import elsewhere
args = argparse.ArgumentParser().parse_args()
model = nn.Linear(2, 2)
"""
MERGED = """
parts = [model, nn.Linear(2, 2)] if args.pipeline else [model]
for part in parts:
    fully_shard(part)
optimizers = [torch.optim.AdamW(part.parameters()) for part in parts]
state = {k: v for each in map(%s) for k, v in each.items()}
"""
UNDERSTOOD = {
    "merged models": (MERGED % "get_model_state_dict, parts", "model state (sharded)"),
    "merged optimizers": (MERGED % "get_optimizer_state_dict, parts, optimizers", "optimizer state (sharded)"),
    "filtered and renamed": (
        "state = {}\nfor k, v in model.state_dict().items():\n    if 'a' in k:\n        state[k[2:]] = v.cpu()",
        "model state (full)",
    ),
    "partly converted": (
        "state = {k: elsewhere.pack(v) if 'a' in k else v for k, v in model.state_dict().items()}",
        "model state (unknown layout)",
    ),
    "a class without a row": ("state = elsewhere.UNet(4).to('cuda').state_dict()", "model state (full)"),
    "from_pretrained": ("state = elsewhere.UNet.from_pretrained('x').state_dict()", "model state (full)"),
    "synced batch norms": (
        "state = DDP(nn.SyncBatchNorm.convert_sync_batchnorm(model)).module.state_dict()",
        "model state (full)",
    ),
    "a copy of a replica": ("state = copy.deepcopy(DDP(model)).module.state_dict()", "model state (full)"),
    "an average": ("state = torch.optim.swa_utils.AveragedModel(model).module.state_dict()", "model state (full)"),
    "wrapped under a flag": ("state = (DDP(model) if args.ddp else model).module.state_dict()", "model state (full)"),
    "shown to a logger": ("elsewhere.watch(model)\nstate = model.state_dict()", "model state (full)"),
    "an outside factory": ("state = elsewhere.create_optimizer(args, model).state_dict()", "optimizer state (full)"),
    "plain values": (
        "for epoch in range(3):\n    state = {'epoch': epoch, 'rate': args.rate, 'name': f'run{epoch}'}",
        'state["rate"]: value',
    ),
}
NOT_UNDERSTOOD = {
    "perhaps sharded": "elsewhere.shard(model)\nstate = model.state_dict()",
    "perhaps a wrapper": "state = elsewhere.Engine(model).to('cuda').state_dict()",
    "anything": "state = {'extra': elsewhere.extra()}",
}


def sites_in(folder, body, kind, start="torch.distributed.init_process_group()"):
    file = folder / "main.py"
    file.write_text(f"{HEAD}{start}\n{body}\n")
    evidence = Evidence(str(folder), [str(file)], lambda name: Path(name).read_bytes())
    outcome = Program(Sources(str(folder), [str(file)]), load_library(), evidence).analyse(str(file))
    return [site for site in outcome.sites if site.kind == kind]


def save_in(folder, body):
    (save,) = sites_in(folder, f"{body}\ntorch.save(state, 'last.pt')", "save")
    return save


@pytest.mark.parametrize(("body", "held"), UNDERSTOOD.values(), ids=UNDERSTOOD)
def test_the_owner_and_its_wrapper_are_known(tmp_path, body, held):
    save = save_in(tmp_path, body)
    assert held in save.text
    assert not save.lost


@pytest.mark.parametrize("body", NOT_UNDERSTOOD.values(), ids=NOT_UNDERSTOOD)
def test_what_is_not_known_is_not_claimed(tmp_path, body):
    assert save_in(tmp_path, body).lost


HOLD_NO_MODEL = {
    "arithmetic": "state = {'step': elsewhere.step() + 1, 'size': len(elsewhere.rows()), 'loss': elsewhere.f().item()}",
    "tensors": "state = {name: torch.zeros(3) for name in elsewhere.names()}",
    "an index": "for i, _ in enumerate(elsewhere.rows()):\n    state = {'epoch': i}",
    "a loss": "state = {'loss': model(elsewhere.batch()).mean()}",
    "an annotation": "def pack(step: int | None):\n    return {'step': step}\nstate = pack(elsewhere.step())",
    "a file's text": "state = sorted(set(open('a.txt').read()))",
}
HIDE_A_MODEL = {
    "merged from elsewhere": "state = {'step': 1}\nstate.update(elsewhere.extra())",
    "scaled weights": "state = {k: v * 0.5 for k, v in elsewhere.weights().items()}",
    "joined weights": "state = {'layer.weight': torch.cat([elsewhere.weights()['q']])}",
    "added to a loaded file": "state = torch.load('a.pt')\nstate['extra'] = elsewhere.extra()",
    "added to a table": "import collections\nstate = collections.defaultdict(list)\n"
    "state[args.a].append(elsewhere.extra())\nstate = state[args.b]",
    "from a hub": "state = torch.hub.load('a', 'b')",
}


@pytest.mark.parametrize("body", HOLD_NO_MODEL.values(), ids=HOLD_NO_MODEL)
def test_plain_data_holds_no_model(tmp_path, body):
    assert save_in(tmp_path, body).text.endswith("holds no model")


@pytest.mark.parametrize("body", HIDE_A_MODEL.values(), ids=HIDE_A_MODEL)
def test_what_may_hide_a_model_is_no_plain_data(tmp_path, body):
    assert save_in(tmp_path, body).lost


def test_a_converted_state_keeps_its_owner(tmp_path):
    save = save_in(tmp_path, "state = elsewhere.convert(model.state_dict(), heads=elsewhere.heads())")
    assert "made from model state (full)" in save.text
    assert not save.lost


def test_a_filter_keeps_the_entries_after_the_one_that_it_drops(tmp_path):
    body = (
        "parts = {}\nif args.on:\n    parts.update({'a': model, 'b': torch.optim.AdamW(model.parameters())})\n"
        "state = {k: v.state_dict() for k, v in parts.items() if k != 'a'}"
    )
    assert 'state["b"]: optimizer state' in save_in(tmp_path, body).text


def test_every_part_of_either_list_is_saved(tmp_path):
    body = (
        "parts = [model, torch.optim.AdamW(model.parameters())] if args.resumable else [model]\n"
        "state = [part.state_dict() for part in parts]"
    )
    assert "optimizer state" in save_in(tmp_path, body).text


def test_a_long_dict_keeps_its_models(tmp_path):
    parts = ", ".join(f"'net{number}': nn.Linear(2, 2)" for number in range(10))
    save = save_in(tmp_path, f"parts = {{{parts}}}\nstate = {{k: parts[k].state_dict() for k in parts}}")
    assert 'state["net9"]: model state (full)' in save.text


def test_a_nested_config_builds_the_class_around_it(tmp_path):
    body = """
from typing import ClassVar
class Part:
    class Config:
        owner: ClassVar[type | None] = None
        def build(self, **given):
            return self.owner(**given)
    def __init_subclass__(cls):
        cls.__dict__["Config"].owner = cls
class Saver(Part):
    class Config(Part.Config):
        pass
    def __init__(self, net):
        self.state = net.state_dict()
state = Saver.Config().build(net=model).state"""
    assert "model state (full)" in save_in(tmp_path, body).text


RESTORED = {
    "stripped": "model.load_state_dict({k[7:]: v for k, v in loaded.items() if 'a' in k})",
    "renamed in place": "for k in list(loaded):\n    loaded[k[7:]] = loaded.pop(k)\nmodel.load_state_dict(loaded)",
    "converted": "model.load_state_dict(elsewhere.convert(loaded))",
    "copied": "for name, weight in model.named_parameters():\n    weight.data.copy_(loaded[name])",
    "through a dataclass": "class Saved:\n    weights: dict\nmodel.load_state_dict(Saved(**loaded).weights)",
}
UNTRACED = {
    "given with a model": "elsewhere.restore(model, loaded)",
    "given to an unknown object": "elsewhere.build().restore(loaded['net'])",
    "a pickled module": "loaded.eval()",
    "a pickled module that is called": "loaded['net'](torch.zeros(1))",
    "left with unknown code": "elsewhere.keep(loaded)\nmodel.load_state_dict(elsewhere.kept())",
}


def load_in(folder, body):
    (load,) = sites_in(folder, f"loaded = torch.load('last.pt')\n{body}", "load")
    return load


@pytest.mark.parametrize("body", RESTORED.values(), ids=RESTORED)
def test_a_load_is_followed_to_its_model(tmp_path, body):
    load = load_in(tmp_path, body)
    assert "module (no wrapper)" in load.text
    assert not load.lost


@pytest.mark.parametrize("body", UNTRACED.values(), ids=UNTRACED)
def test_a_load_that_may_reach_a_model_is_no_data(tmp_path, body):
    assert load_in(tmp_path, body).lost


def test_a_load_that_reaches_no_model_is_data(tmp_path):
    assert load_in(tmp_path, "print(model(loaded['inputs'].to(elsewhere.device())))").text.endswith("holds no model")


@pytest.mark.parametrize(
    ("call", "kind"), [("resume()", "load"), ("after_step(1)", "save"), ("save(1)", "save"), ("wait()", None)]
)
def test_a_checkpointer_holds_its_state_as_it_is_at_the_call(tmp_path, call, kind):
    body = (
        "import pathlib\nfrom fsdplint.runtime import Checkpointer\nstate = {'data': pathlib.Path('data')}\n"
        f"checkpoints = Checkpointer(state, 'runs')\nstate['model'] = model\ncheckpoints.{call}"
    )
    sites = [site for each in ("save", "load") for site in sites_in(tmp_path, body, each)]
    assert [(site.kind, site.lost) for site in sites] == ([(kind, "")] if kind else [])
    assert all('state["model"]: module (no wrapper)' in site.text for site in sites)


def test_an_export_holds_its_model(tmp_path):
    (site,) = sites_in(tmp_path, "from fsdplint.runtime import export\nexport(model, 'out')", "save")
    assert (site.text, site.lost) == ("export on every rank; out; model: module (no wrapper)", "")


def test_a_tokenizer_holds_no_model(tmp_path):
    body = "import transformers\ntransformers.AutoTokenizer.from_pretrained('a').save_pretrained('out')"
    assert [site.text.endswith("holds no model") for site in sites_in(tmp_path, body, "save")] == [True]


@pytest.mark.parametrize(("part", "understood"), [("model", True), ("elsewhere.net()", False)])
def test_a_pipeline_holds_what_it_is_given(tmp_path, part, understood):
    body = (
        f"import diffusers\ndiffusers.DDPMPipeline.from_pretrained('a', unet={part}).to('cpu').save_pretrained('out')"
    )
    assert [not site.lost for site in sites_in(tmp_path, body, "save")] == [understood]


@pytest.mark.parametrize(("other", "at_launch"), [("", True), (", 'more': elsewhere.thing()", False)])
def test_the_launch_is_the_reason_only_when_all_else_is_known(tmp_path, other, at_launch):
    body = (
        "import lightning\nfabric = lightning.Fabric(strategy=args.strategy)\n"
        f"fabric.save('out', {{'net': fabric.setup(model){other}}})"
    )
    (save,) = sites_in(tmp_path, body, "save")
    assert save.lost
    assert ("chosen at launch" in save.lost) is at_launch


def test_a_wrapper_that_nothing_chooses_is_said_to_be_assumed(tmp_path):
    body = "import accelerate\nrunner = accelerate.Accelerator()\nrunner.prepare(model)\nrunner.save_state('out')"
    (save,) = sites_in(tmp_path, body, "save")
    assert (save.lost, save.by_default) == ("", True)
    assert "DDP is assumed" in save.text


CONVERSION = "torch.save({k: elsewhere.rename(v) for k, v in elsewhere.read(args.source).items()}, 'out.pt')"
MAY_TRAIN = {
    "steps": "torch.optim.SGD(model.parameters()).step()",
    "asks for its rank": "if torch.distributed.get_rank():\n    raise SystemExit\ntorch.distributed.barrier()",
    "another library's trainer": "elsewhere.Trainer(args).fit()",
    "another library's launcher": "elsewhere.launch_from_torch()",
    "another library gets the model": "elsewhere.boost(model)",
}


def test_a_script_that_only_converts_holds_nothing_live(tmp_path):
    (save,) = sites_in(tmp_path, CONVERSION, "save", start="")
    assert not save.lost
    assert save.text.endswith("the script starts no ranks and trains nothing")


@pytest.mark.parametrize("start", MAY_TRAIN.values(), ids=MAY_TRAIN)
def test_a_script_that_may_train_is_no_converter(tmp_path, start):
    (save,) = sites_in(tmp_path, CONVERSION, "save", start=start)
    assert save.lost


def test_a_getter_says_whose_optimizer_it_is_given(tmp_path):
    save = save_in(tmp_path, "fully_shard(model)\nstate = get_optimizer_state_dict(model, elsewhere.kept())")
    assert "optimizer state (sharded)" in save.text
    assert not save.lost


def test_optimizers_are_followed_through_a_table_of_groups_and_a_container(tmp_path):
    body = """
import collections
class Optimizers:
    def __init__(self, net):
        groups = collections.defaultdict(list)
        for kind in elsewhere.kinds():
            groups[kind].append({"params": [weight for weight in net.parameters()]})
        self.all = [torch.optim.AdamW(found) for _, found in groups.items()]
    def __iter__(self):
        return iter(self.all)
fully_shard(model)
state = [each.state_dict() for each in Optimizers(model)]"""
    save = save_in(tmp_path, body)
    assert "optimizer state (sharded)" in save.text
    assert not save.lost
