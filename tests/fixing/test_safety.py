"""Programs in which the usual edit would hang, spoil the weights or mend nothing, beside twins in which it is right."""

import textwrap

import pytest

from tests.rules.markdown import CURRENT, Project, fix_kind, with_imports

SET_UP = """
import atexit, contextlib, signal, sys
dist.init_process_group()
rank = dist.get_rank()
model = FSDP(nn.Linear(8, 8), use_orig_params=True)
def train():
    model(torch.ones(8)).sum().backward()
"""
FAULTS = {
    "a gather": "if rank == 0:\n    torch.save(model.state_dict(), 'a.pt')",
    "a barrier": "if rank != 0:\n    return\ndist.barrier()",
    "a shard": "state = model.module.state_dict()\nif rank == 0:\n    torch.save(state, 'a.pt')",
}
AFTER_FAILURE = {
    "finally": "try:\n    train()\nfinally:\n    finish()",
    "finally, too": "finish()\ntry:\n    train()\nfinally:\n    finish()",
    "two calls down": "def end():\n    finish()\ntry:\n    train()\nfinally:\n    end()",
    "except": "try:\n    train()\nexcept Exception:\n    finish()\n    raise",
    "swallowed": "try:\n    train()\nexcept Exception:\n    pass\nfinish()",
    "in a callee": "def fit():\n    try:\n        train()\n    except OSError:\n        return\nfit()\nfinish()",
    "suppressed": "with contextlib.suppress(OSError):\n    train()\nfinish()",
    "__exit__": "class Job:\n    def __enter__(self): ...\n    def __exit__(self, *error):\n        finish()\n"
    "with Job():\n    train()",
    "__del__": "class Job:\n    def __del__(self):\n        finish()\nfinish()",
    "generator": "@contextlib.contextmanager\ndef job():\n    try:\n        yield\n    finally:\n        finish()\n"
    "with job():\n    train()",
    "atexit": "atexit.register(finish)\nfinish()",
    "atexit decorator": "@atexit.register\ndef end():\n    finish()\nfinish()",
    "signal": "signal.signal(signal.SIGTERM, lambda *_: finish())\nfinish()",
    "exit stack": "with contextlib.ExitStack() as stack:\n    stack.callback(finish)\n    train()\nfinish()",
    "excepthook": "def hook(*error):\n    finish()\nsys.excepthook = hook\nfinish()",
}
IN_STEP = {
    "plain": "train()\nfinish()",
    "try body": "try:\n    train()\n    finish()\nfinally:\n    dist.destroy_process_group()",
    "raised again": "try:\n    train()\nexcept Exception:\n    print('failed')\n    raise\nfinish()",
    "an optional import": "try:\n    import wandb\nexcept ImportError:\n    wandb = None\nfinish()",
}


def findings(folder, main, **others):
    files = {f"{name}.py": with_imports(text + "\n") for name, text in {"main": main, **others}.items()}
    return Project(folder, {"requirements.txt": CURRENT, **files}).check()


def kinds(folder, main, **others):
    return {fix_kind(each) for each in findings(folder, main, **others)}


def finishing(fault, rest):
    return f"{SET_UP}def finish():\n{textwrap.indent(FAULTS[fault], '    ')}\n{rest}"


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("way", AFTER_FAILURE)
def test_no_new_collective_is_safe_where_a_rank_arrives_by_failing(tmp_path, fault, way):
    assert kinds(tmp_path, finishing(fault, AFTER_FAILURE[way])) in ({"unsafe"}, {"no"})


@pytest.mark.parametrize("way", IN_STEP)
def test_it_is_safe_where_the_ranks_arrive_together(tmp_path, way):
    assert kinds(tmp_path, finishing("a gather", IN_STEP[way])) == {"safe"}


def test_the_fix_in_a_finally_block_says_why_it_is_unsafe(tmp_path):
    [found] = findings(tmp_path, f"{SET_UP}try:\n    train()\nfinally:\n{textwrap.indent(FAULTS['a gather'], '    ')}")
    assert not found.repair.safe
    assert "`finally`, and the job then hangs" in found.repair.message


@pytest.mark.parametrize(
    "rest", ["try:\n    train()\nfinally:\n    finish(model)", "atexit.register(finish, model)\nfinish(model)"]
)
def test_the_failing_caller_may_be_in_another_file(tmp_path, rest):
    store = "def finish(model):\n    if dist.get_rank() == 0:\n        torch.save(model.state_dict(), 'a.pt')"
    assert kinds(tmp_path, f"from store import finish\n{SET_UP}{rest}", store=store) in ({"unsafe"}, {"no"})


@pytest.mark.parametrize(
    ("options", "work", "kind"),
    [
        ("", "pass", "safe"),
        ("", "for name, p in model.named_parameters(): print(name, p.detach().float().norm())", "safe"),
        ("", "out = {k: v.cpu() for k, v in model.named_parameters()}; out['step'] = 1", "safe"),
        (", writeback=False", "for p in model.parameters(): p.data.clamp_(-1, 1)", "safe"),
        (", writeback=True", "for p in model.parameters(): p.data.clamp_(-1, 1)", "unsafe"),
        ("", "for p in model.parameters(): p.data.clamp_(-1, 1)", "unsafe"),
        ("", "for p in model.parameters(): p.data = p.data.abs()", "unsafe"),
        ("", "for p in model.parameters(): p *= 2", "unsafe"),
        ("", "for p in model.parameters(): p[0] = 0", "unsafe"),
        ("", "for p in model.parameters(): torch.abs(p, out=p)", "unsafe"),
        ("", "for p in model.parameters(): torch.log_(p)", "unsafe"),
        ("", "model.half()", "unsafe"),
        ("", "save_pruned(model)", "unsafe"),
    ],
)
def test_a_gathering_context_leaves_its_guard_safely_only_if_the_weights_stay(tmp_path, options, work, kind):
    save = "torch.save({k: v.clone() for k, v in model.named_parameters()}, 'a.pt')"
    block = f"if rank == 0:\n    with FSDP.summon_full_params(model{options}):\n        {work}\n        {save}"
    assert kinds(tmp_path, SET_UP + block) == {kind}


PARSER = "parser = argparse.ArgumentParser()\n{}\nargs = parser.parse_args()\n{}\n"
ROUND_TRIP = "torch.save({'args': args}, 'a.pt')\ntorch.load('a.pt')"


@pytest.mark.parametrize(
    ("before", "after", "kind"),
    [
        ("parser.add_argument('--lr', type=float, default=1e-3, choices=range(3))", "args.steps = 3", "unsafe"),
        ("OUT = 'out'\nparser.add_argument('--out', default=os.path.join(OUT, 'a'), action='store')", "", "unsafe"),
        ("def flag(text):\n    return text.lower() == 'y'\nparser.add_argument('--amp', type=flag)", "", "unsafe"),
        ("parser.add_argument('--out', type=Path)", "", "no"),
        ("parser.add_argument('--out', type=lambda text: Path(text).resolve())", "", "no"),
        ("def folder(text):\n    return Path(text)\nparser.add_argument('--out', type=folder)", "", "no"),
        ("parser.add_argument('--log', type=argparse.FileType('w'))", "", "no"),
        ("ROOT = Path('.')\nparser.add_argument('--out', default=ROOT / 'out')", "", "no"),
        ("parser.add_argument_group('files').add_argument('--out', type=Path)", "", "no"),
        ("def run(): ...\nparser.set_defaults(command=run)", "", "no"),
        ("from shared import add_options\nadd_options(parser)", "", "no"),
        ("parser.add_argument('--out')", "args.out = Path(args.out)", "no"),
        ("", "args = argparse.Namespace(folders=[Path('a')])", "no"),
    ],
)
def test_a_namespace_becomes_a_dict_only_if_its_values_are_plain(tmp_path, before, after, kind):
    assert kinds(tmp_path, PARSER.format(before, after) + ROUND_TRIP) == {kind}


def test_the_parser_may_be_in_another_file(tmp_path):
    options = PARSER.format("parser.add_argument('--out', type=Path)", "")
    assert kinds(tmp_path, f"from options import args\n{ROUND_TRIP}", options=options) == {"no"}


@pytest.mark.parametrize(
    ("work", "saved", "kind"),
    [
        ("print(scale.half())", "model", "safe"),
        ("model.half()", "model", "no"),
        ("small = model.to(torch.bfloat16)", "model", "no"),
        ("inner.half()", "model", "unsafe"),
        ("pass", "model.cpu()", "unsafe"),
    ],
)
def test_a_gather_does_not_pass_a_cast_of_the_model(tmp_path, work, saved, kind):
    block = f"if rank == 0:\n    {work}\n    torch.save({saved}.state_dict(), 'a.pt')"
    assert kinds(tmp_path, f"{SET_UP}inner, scale = model.module, torch.ones(1)\n{block}") == {kind}


@pytest.mark.parametrize(
    ("start", "kind"), [("True", "unsafe"), ("'RANK' in os.environ", "no"), ("os.path.exists('cluster')", "no")]
)
def test_rank_0_gets_a_new_barrier_only_where_it_has_a_group(tmp_path, start, kind):
    init = "dist.init_process_group()" if start == "True" else f"if {start}:\n    dist.init_process_group()"
    assert kinds(tmp_path, f"{init}\nif int(os.environ.get('RANK', 0)) != 0:\n    dist.barrier()") == {kind}


@pytest.mark.parametrize(
    ("use", "kind"),
    [
        ("fabric.backward(loss)", "safe"),
        ("loss.backward()", "unsafe"),
        ("fabric.backward(loss / len(model))", "no"),
        ("fabric.backward(loss + sum(layer.weight.sum() for layer in model))", "no"),
    ],
)
def test_fabrics_wrapper_takes_the_models_place_only_where_it_can(tmp_path, use, kind):
    program = f"""
        import lightning
        fabric = lightning.Fabric(strategy="ddp", devices=2)
        model = nn.Sequential(nn.Linear(8, 8))
        optimizer = torch.optim.AdamW(model.parameters())
        fabric.setup(model, optimizer)
        loss = model(torch.ones(8)).sum()
        {use}
        optimizer.step()"""
    assert kinds(tmp_path, textwrap.dedent(program)) == {kind}


@pytest.mark.parametrize(("unit", "kind"), [("model", "safe"), ("body", "no")])
def test_only_the_root_unit_can_clip(tmp_path, unit, kind):
    wraps = "model = nn.Sequential()\nmodel.body = body = FSDP(nn.Linear(8, 8))\nmodel = FSDP(model)"
    clip = f"model(torch.ones(8)).sum().backward()\nnn.utils.clip_grad_norm_({unit}.parameters(), 1.0)"
    assert kinds(tmp_path, f"dist.init_process_group()\n{wraps}\n{clip}") == {kind}


@pytest.mark.parametrize(
    ("chosen", "kind"),
    [
        ("list(model.parameters())", "safe"),
        ("list(model.parameters())[-2:]", "no"),
        ("[p for i, p in enumerate(model.parameters()) if i]", "no"),
        ("[p for p in model.parameters() if p.numel() > 8]", "no"),
    ],
)
def test_parameters_that_were_picked_by_position_are_not_picked_from_flat_ones(tmp_path, chosen, kind):
    build = f"model = nn.Linear(8, 8)\noptimizer = torch.optim.AdamW({chosen})\nmodel = FSDP(model)"
    assert kinds(tmp_path, f"{build}\nmodel(torch.ones(8)).sum().backward()\noptimizer.step()") == {kind}


@pytest.mark.parametrize(
    ("program", "kind"),
    [
        ("model = torch.compile(model)\ntrain()\nstate = model.module.state_dict()\nif rank == 0:\n    SAVE", "unsafe"),
        (
            "model = torch.compile(nn.Linear(8, 8))\nstate = model.state_dict()\nif rank == 0:\n    SAVE\n"
            "dist.barrier()\nfully_shard(model)\nmodel.load_state_dict(torch.load('a.pt'))",
            "no",
        ),
    ],
)
def test_a_compiled_model_has_other_keys(tmp_path, program, kind):
    assert kinds(tmp_path, SET_UP + program.replace("SAVE", "torch.save(state, 'a.pt')")) == {kind}


@pytest.mark.parametrize(
    ("chosen", "kind"),
    [
        ("filter(lambda p: p.requires_grad, model.parameters())", "safe"),
        ("[{'params': model.parameters(), 'lr': float('1')}]", "safe"),
        ("matrices(model.parameters())", "unsafe"),
        ("[p for p in model.parameters() if len(p) > 8]", "unsafe"),
    ],
)
def test_flat_parameters_go_safely_only_where_all_of_them_do(tmp_path, chosen, kind):
    build = f"model = nn.Linear(8, 8)\noptimizer = torch.optim.AdamW({chosen})\nmodel = FSDP(model)"
    helper = "def matrices(given):\n    return [p for p in given if p.ndim > 1]"
    assert kinds(tmp_path, f"{helper}\n{build}\nmodel(torch.ones(8)).sum().backward()\noptimizer.step()") == {kind}


@pytest.mark.parametrize(("test", "kind"), [("True", "safe"), ("'scheduler' in saved", "unsafe")])
def test_a_scheduler_goes_above_the_restore_safely_only_if_it_is_restored_too(tmp_path, test, kind):
    program = f"""
        optimizer = torch.optim.AdamW(nn.Linear(8, 8).parameters())
        saved = torch.load("last.pt")
        optimizer.load_state_dict(saved["optimizer"])
        scheduler = torch.optim.lr_scheduler.LinearLR(optimizer)
        if {test}:
            scheduler.load_state_dict(saved["scheduler"])"""
    assert kinds(tmp_path, textwrap.dedent(program)) == {kind}


@pytest.mark.parametrize(("version", "kind"), [("2", "safe"), ("1, use_orig_params=False", "no")])
def test_two_prepares_are_joined_only_if_every_run_is_fsdp2(tmp_path, version, kind):
    program = f"""
        from accelerate import Accelerator, FullyShardedDataParallelPlugin as Plugin
        plugin = Plugin(fsdp_version=2) if os.environ.get("NEW") else Plugin(fsdp_version={version})
        accelerator = Accelerator(fsdp_plugin=plugin)
        model = nn.Linear(8, 8)
        model = accelerator.prepare(model)
        optimizer = torch.optim.SGD(model.parameters())
        optimizer = accelerator.prepare(optimizer)"""
    assert ("safe" in kinds(tmp_path, textwrap.dedent(program))) == (kind == "safe")


@pytest.mark.parametrize(("use", "kind"), [("", "safe"), ("print(max(map(len, state.values())))", "no")])
def test_a_state_that_is_empty_on_other_ranks_goes_only_to_a_save(tmp_path, use, kind):
    program = f"""
        from accelerate import Accelerator, FullyShardedDataParallelPlugin as Plugin
        accelerator = Accelerator(fsdp_plugin=Plugin(fsdp_version=1))
        model = accelerator.prepare(nn.Linear(8, 8))
        state = accelerator.unwrap_model(model).state_dict()
        accelerator.save(state, "a.pt")
        {use}"""
    assert kinds(tmp_path, textwrap.dedent(program)) == {kind}


@pytest.mark.parametrize(
    ("strategy", "first", "kind"),
    [("'ddp'", "pass", "safe"), ("sharded", "pass", "unsafe"), ("sharded", "trainer.validate(task)", "no")],
)
def test_layers_that_fsdp1_has_wrapped_are_not_safely_kept(tmp_path, strategy, first, kind):
    program = f"""
        class Task(L.LightningModule):
            def __init__(self):
                super().__init__()
                self.net = None
            def configure_model(self):
                self.net = nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8))
        task, sharded = Task(), FSDPStrategy(auto_wrap_policy={{nn.Linear}})
        trainer = L.Trainer(devices=2, strategy={strategy})
        {first}
        trainer.fit(task)
        trainer.test(task)"""
    assert kinds(tmp_path, textwrap.dedent(program)) == {kind}


@pytest.mark.parametrize(
    ("saved", "kind"), [("{'step': 1}", "safe"), ("torch.optim.AdamW(model.parameters()).state_dict()", "unsafe")]
)
def test_a_run_that_froze_nothing_may_have_left_raw_moments(tmp_path, saved, kind):
    model = "model = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8))\nmodel[0].requires_grad_(False)"
    assert kinds(tmp_path, f"{model}\nmodel = FSDP(model)\ntorch.save({saved}, f'{{dist.get_rank()}}.pt')") == {kind}


@pytest.mark.parametrize(
    ("outer", "inner", "kind"),
    [
        ("open('log')", "torch.autocast('cpu')", "safe"),
        ("model.join()", "torch.autocast('cpu')", "unsafe"),
        ("open('log')", "model.no_sync()", "unsafe"),
    ],
)
def test_a_loop_that_trains_may_be_of_uneven_length(tmp_path, outer, inner, kind):
    program = f"""
        from data import batches
        dist.init_process_group()
        model = DDP(nn.Linear(8, 8))
        with {outer}:
            for batch in batches():
                with {inner}:
                    model(batch).sum().backward()
                if dist.get_rank() == 0:
                    torch.save({{}}, "a.pt")
        torch.load("a.pt")"""
    assert kinds(tmp_path, textwrap.dedent(program)) == {kind}


def test_fabric_is_not_handed_an_optimizer_that_it_did_not_set_up(tmp_path):
    program = """
        fabric = L.Fabric(devices=2, strategy="fsdp")
        model = fabric.setup(nn.Linear(8, 8))
        optimizer = fabric.setup_optimizers(torch.optim.AdamW(model.parameters()))
        other = torch.optim.Adam(nn.Linear(1, 1).parameters())
        fabric.save("last", {"model": model, "optimizer": optimizer.state_dict(), "other": other.state_dict()})"""
    [found] = findings(tmp_path, textwrap.dedent(program))
    assert len(found.repair.edits) == 1


@pytest.mark.parametrize(
    ("test", "use", "kind"),
    [
        ("loss < 1", "pass", "safe"),
        ("step % 5 == 0", "pass", "unsafe"),
        ("loss < 1", "for tensor in state.values(): tensor /= 2", "unsafe"),
        ("loss < 1", "prune(state)", "unsafe"),
    ],
)
def test_a_copy_is_safe_only_of_best_weights_that_nobody_writes_to(tmp_path, test, use, kind):
    program = f"""
        def prune(weights):
            weights["bias"].zero_()
        model = nn.Linear(8, 1)
        optimizer = AdamW(model.parameters())
        for step in range(10):
            optimizer.step()
            loss = model(torch.randn(8)).item()
            if {test}:
                state = model.state_dict()
                {use}
        torch.save(state, "a.pt")"""
    assert kinds(tmp_path, textwrap.dedent(program)) == {kind}


PICKLED = """
class Job:
    scheduler = {default}
job = Job()
if os.environ.get("DECAY"):
    job.scheduler = {made}
def save():
    state = {{"scheduler": job.scheduler}}
    torch.save(state, "a.pt")
    {end}
{call}
"""
SCHEDULER = "torch.optim.lr_scheduler.StepLR(AdamW(nn.Linear(8, 8).parameters()), 1)"


@pytest.mark.parametrize(
    ("default", "made", "end", "call", "edit"),
    [
        ("None", SCHEDULER, "pass", "save()", "if job.scheduler is not None else None"),
        (SCHEDULER, SCHEDULER, "return state", "save()['scheduler'].step()", "].state_dict()"),
        ("None", "torch.utils.data.DataLoader([])", "pass", "save()", None),
    ],
)
def test_a_pickled_object_becomes_a_state_only_where_it_has_one(tmp_path, default, made, end, call, edit):
    [found] = findings(tmp_path, PICKLED.format(default=default, made=made, end=end, call=call))
    assert edit in "".join(each.content for each in found.repair.edits) if edit else found.repair is None


def test_an_import_that_other_scripts_share_is_not_safely_changed(tmp_path):
    task = "import pytorch_lightning as pl\nclass Task(pl.LightningModule): ..."
    assert kinds(tmp_path, "from task import Task\nL.Trainer().fit(Task())", task=task) == {"unsafe"}


def test_accelerates_getter_keeps_the_compilers_prefix(tmp_path):
    program = """
        from accelerate import Accelerator, FullyShardedDataParallelPlugin as Plugin
        accelerator = Accelerator(fsdp_plugin=Plugin(fsdp_version=1))
        model = accelerator.prepare(torch.compile(nn.Linear(8, 8)))
        accelerator.unwrap_model(model).save_pretrained("out")"""
    assert kinds(tmp_path, textwrap.dedent(program)) == {"unsafe"}


def test_no_folder_is_made_for_a_path_that_may_be_a_url(tmp_path):
    program = """
        if os.environ.get("SHARD"):
            fabric, path = L.Fabric(devices=2, strategy=FSDPStrategy(state_dict_type="full")), "runs/a.ckpt"
        else:
            fabric, path = L.Fabric(devices=1), "s3://runs/a.ckpt"
        fabric.save(path, {"model": fabric.setup(nn.Linear(8, 8))})"""
    found = findings(tmp_path, textwrap.dedent(program))
    assert [each.repair for each in found if each.code == "FSDP603"] == [None]


@pytest.mark.parametrize(
    ("agreeing", "kind"),
    [
        ("dist.all_reduce(due)", "safe"),
        ("dist.broadcast(due, 0)", "safe"),
        ("broadcast_object_list(due)", "safe"),
        ("due = job.fabric.broadcast(due)", "safe"),
        ("due = job.accelerator.reduce(due)", "safe"),
        ("dist.all_reduce(due, group=job.pair)", "unsafe"),
        ("dist.all_reduce(due, job.op, job.pair)", "unsafe"),
        ("dist.all_reduce(due, **job.options)", "unsafe"),
        ("due = job.fabric.all_reduce(due, job.pair)", "unsafe"),
        ("job.fabric.broadcast(due)", "unsafe"),
        ("dist.scatter(due)", "unsafe"),
        ("due = functools.reduce(job.add, due)", "unsafe"),
        ("due = torch.gather(due, 0, job.index)", "unsafe"),
        ("due = job.accelerator.pad_across_processes(due)", "unsafe"),
        ("due = job.meter.compute()", "unsafe"),
        ("due = job.all_reduce_mean(due)", "unsafe"),
    ],
)
def test_only_a_known_collective_on_all_ranks_makes_them_agree(tmp_path, agreeing, kind):
    start = f"import functools, job\nfrom accelerate.utils import broadcast_object_list\n{SET_UP}due = job.poll()\n"
    assert kinds(tmp_path, f"{start}{agreeing}\nif due:\n{textwrap.indent(FAULTS['a gather'], '    ')}") == {kind}


@pytest.mark.parametrize("call", ["my_barrier()", "print(all_reduce_mean(torch.ones(1)))"])
@pytest.mark.parametrize("guard", ["if rank == 0:\n        {}", "if rank != 0:\n        return\n    {}"])
def test_a_projects_own_collective_is_neither_moved_nor_repeated(tmp_path, guard, call):
    own = "def my_barrier():\n    dist.barrier()\ndef all_reduce_mean(x):\n    dist.all_reduce(x)\n    return x / 2\n"
    assert kinds(tmp_path, f"{SET_UP}{own}def finish():\n    {guard.format(call)}\nfinish()") == {"no"}


@pytest.mark.parametrize("call", ["my_barrier", "all_reduce_mean", "gather_losses"])
def test_a_call_that_is_only_named_like_a_collective_may_do_anything(tmp_path, call):
    passed = f"if rank == 0:\n    job.{call}()\n    torch.save(model.state_dict(), 'a.pt')"
    caught = f"try:\n    job.{call}()\nexcept OSError:\n    pass\n{FAULTS['a gather']}"
    for program in passed, caught:
        assert kinds(tmp_path, f"import job\n{SET_UP}{program}") in ({"unsafe"}, {"no"})
