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
