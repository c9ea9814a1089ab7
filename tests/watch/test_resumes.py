"""Resumes that silently go wrong, and starts that only look like one. In `mode="raise"`, none of them raises."""

import re
import textwrap

import pytest

# An earlier run, which is not watched, leaves the checkpoint of its third epoch.
EARLIER = """
def build(**options):
    model = net()
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.1)
    return model, optimizer, torch.optim.lr_scheduler.StepLR(optimizer, **{"step_size": 1, "gamma": 0.5, **options})

def store(epoch, path="last-2.pt", **more):
    live = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
    torch.save({**{key: each.state_dict() for key, each in live.items()}, "epoch": epoch, **more}, path)

model, optimizer, scheduler = build()
for epoch in range(3):
    train(model, optimizer, 4)
    scheduler.step()
store(2, "last.pt")
store(2, "wide.pt", **{f"setting{n}": "x" for n in range(100)})
store(2, "more.pt", ema=net().state_dict(), lowest=0.5, scaler=torch.amp.GradScaler("cpu").state_dict())
torch.save(net().state_dict(), "pretrained.pt")
watch(mode="raise")
model, optimizer, scheduler = build()
"""
WEIGHTS = 'saved = torch.load("last.pt")  # load\nmodel.load_state_dict(saved["model"])\n'
OPTIMIZER = 'optimizer.load_state_dict(saved["optimizer"])\n'
SCHEDULER = 'scheduler.load_state_dict(saved["scheduler"])\n'
ALL = WEIGHTS + OPTIMIZER + SCHEDULER
MORE = ALL.replace("last.pt", "more.pt")


def loop(start='saved["epoch"] + 1', before="pass", after="store(epoch)"):
    return f"""
for epoch in range({start}, 6):
    for _ in range(4):
        {before}
        train(model, optimizer)
    scheduler.step()
    {after}
"""


BEST = "loss = 0.7\n    if loss < lowest:\n        lowest = loss\n        store(epoch, 'more.pt', lowest=loss)"
SWAP = """
average = copy.deepcopy(model).state_dict()
for epoch in range(3):
    train(model, optimizer)
    trained = copy.deepcopy(model.state_dict())
    model.load_state_dict(average)
    {}
"""
BARE = 'for epoch in range(saved["epoch"] + 1, 6):\n    train(model, {})'
MISFIT = 'nn.Sequential(nn.Linear(4, 2)).load_state_dict(torch.load("pretrained.pt"), strict=False)  # here'
FAULTS = {
    "only the epoch": (WEIGHTS + loop(), "FSDP303 FSDP308"),
    "neither saved nor restored": (
        'torch.save({"model": model.state_dict(), "epoch": 2}, "last.pt")\n' + WEIGHTS + loop(),
        "FSDP303 FSDP308",
    ),
    "a counter of its own": (
        WEIGHTS + 'epoch = saved["epoch"]\nwhile epoch < 4:\n    train(model, optimizer)\n    epoch += 1',
        "FSDP308",
    ),
    "many settings beside the states": (WEIGHTS.replace("last.pt", "wide.pt") + loop(), "FSDP303 FSDP308"),
    "no weights": (ALL.replace('model.load_state_dict(saved["model"])', "") + loop(), "FSDP308"),
    "no scaler": (MORE + 'amp = torch.amp.GradScaler("cpu")' + loop(), "FSDP308"),
    "no average": (MORE + loop(after="store(epoch, ema=net().state_dict())"), "FSDP308"),
    "no best metric": (MORE + "lowest = 9.0" + loop(after=BEST), "FSDP308"),
    "trained weights that were not saved": (
        ALL.replace('saved["model"]', '{k: v for k, v in saved["model"].items() if k < "1"}, strict=False') + loop(),
        "FSDP308",
    ),
    "a swallowed error": (
        'open("last.pt", "w").write("cut short")\ntry:\n    torch.load("last.pt")\nexcept Exception:\n    pass'
        + loop("0", after='store(epoch, "last.pt")'),
        "FSDP309",
    ),
    "an epoch again": (ALL + loop('saved["epoch"]'), "FSDP310"),
    "an epoch left out": (ALL + loop(after="store(epoch + 1)"), "FSDP310"),
    "pretrained weights": (ALL + 'model.load_state_dict(torch.load("pretrained.pt"))' + loop(), "FSDP311"),
    "an initialisation": (ALL + "model[1].weight.data.normal_()" + loop(), "FSDP311"),
    "an average in the place of the weights": (
        SWAP.format("store(epoch, ema=average); model.load_state_dict(trained)"),
        "FSDP311",
    ),
    "another object's state": (WEIGHTS + 'scheduler.load_state_dict(saved["optimizer"])', "FSDP312"),
    "the whole checkpoint": ('model.load_state_dict(torch.load("last.pt"), strict=False)', "FSDP312"),
    "no key matches": ('nn.Sequential(net()).load_state_dict(torch.load("pretrained.pt"), strict=False)', "FSDP305"),
    "written in place": ('os.path.exists("last.pt")\n' + ALL + loop(after='store(epoch, "last.pt")'), "FSDP207"),
}
FLAGGED = f"{WEIGHTS}if not __debug__:\n    {OPTIMIZER}"
HARMLESS = {
    "the next epoch is saved": ALL + loop('saved["epoch"]', after="store(epoch + 1)"),
    "the round adds one to its variable": ALL + loop('saved["epoch"]', after="epoch += 1; store(epoch)"),
    "a target network": MORE
    + "target = net()"
    + loop(before="target.load_state_dict(model.state_dict())", after="store(epoch, ema=target.state_dict())"),
    "weights that are copied by hand": ALL.replace(
        'model.load_state_dict(saved["model"])',
        "for live, was in zip(model.parameters(), next(iter(saved.values())).values()): live.data.copy_(was)",
    )
    + loop(),
    "a save at the top of the round": ALL
    + 'for epoch in range(saved["epoch"], 6):\n    store(epoch)\n    train(model, optimizer, 6)',
    "an interrupted epoch again": ALL
    + 'train(model, optimizer, 2)\nstore(3, "last.pt")\n'
    + ALL
    + loop('saved["epoch"]'),
    "another series of files": ALL + loop(after='store(epoch + 1, "best.pt"); store(epoch)'),
    "a schedule that adds the epoch": WEIGHTS
    + OPTIMIZER
    + 'scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: 0.5 ** (n + saved["epoch"] + 1))'
    + loop(),
    "fine-tuning": WEIGHTS + 'print(saved["epoch"])\nnn.init.zeros_(model[1].weight)' + loop("0"),
    "a second stage": WEIGHTS + "stage = 3" + loop("stage"),
    "accumulation": WEIGHTS
    + 'first = saved["epoch"] * 0\nfor step in range(first, 6):\n    if step % 4 == 3: train(model, optimizer)',
    "a flag": f"{FLAGGED}    {SCHEDULER}" + loop(),
    "a new schedule": "model, optimizer, scheduler = build(gamma=0.9)\n" + FLAGGED + loop(),
    "a schedule for the rest of the run": 'torch.save({"model": model.state_dict(), "epoch": 2}, "last.pt")\n'
    + FLAGGED
    + 'rest = 6 - saved["epoch"]\nscheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, rest)'
    + loop(),
    "a schedule that is told the epoch": FLAGGED + loop().replace("step()", "step(epoch)"),
    "an optimizer for each epoch": WEIGHTS + BARE.format("torch.optim.Adam(model.parameters())"),
    "no moments": WEIGHTS + "plain = torch.optim.SGD(model.parameters())\n" + BARE.format("plain"),
    "a teacher": 'saved = torch.load("last.pt")\nnet().load_state_dict(saved["model"])' + loop(),
    "evaluation and export": WEIGHTS + 'torch.save(model.state_dict(), "final.pt")',
    "a cast": ALL + "model.bfloat16().float()" + loop(),
    "weights that change before each step": ALL + loop(before="model[0].weight.data.add_(1)"),
    "an average that is swapped out": SWAP.format("model.load_state_dict(trained); store(epoch, ema=average)"),
    "a reset after each save": ALL + loop(after="store(epoch); model[0].weight.data.normal_()"),
    "a loop over the entries": MORE
    + "others = {key: saved[key] for key in saved}"
    + loop(after="store(epoch, ema=net().state_dict())"),
    "a best metric that improves": MORE + 'lowest = saved["lowest"]' + loop(after=BEST.replace("0.7", "0.3")),
    "one state for several modules": 'state = torch.load("pretrained.pt")\n'
    + "for each in (nn.Linear(1, 1), model): each.load_state_dict(state, strict=False)",
    "a second try": f"try:\n    {MISFIT}\nexcept RuntimeError:\n    pass" + loop("0"),
    "a rename": 'os.path.exists("last.pt")\n' + ALL + loop(after='store(epoch); os.replace("last-2.pt", "last.pt")'),
}


def codes(ran):
    assert "is now off" not in ran.output, ran
    return " ".join(sorted(code for code, _ in ran.findings))


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_gets_its_code(script, name):
    body, wanted = FAULTS[name]
    ran = script(EARLIER + body, ranks=1)
    assert codes(ran) == wanted, ran
    assert f"Findings: {wanted.replace(' ', ', ')}." in ran.output, ran


@pytest.mark.parametrize("name", HARMLESS)
def test_a_lookalike_is_quiet(script, name):
    ran = script(EARLIER + HARMLESS[name], ranks=1)
    assert not codes(ran), ran


def test_the_account_and_the_last_line(script):
    ran = script(EARLIER + "watch()\n" + MORE.replace(SCHEDULER, "") + loop(), ranks=1)
    told = re.sub(r"\S*/", "", ran.output)
    assert (
        f"""main.py:{ran.row("# load")}: fsdplint: this is the first step after loading more.pt
    restored: model, optimizer
    not read: scheduler, ema, lowest, scaler
    epoch: 3 (saved 2); learning rate: 0.0125 (saved 0.0125); optimizer's step count: 12 (saved 12)
"""
        in told
    ), ran
    assert told.endswith("fsdplint: watched 1 optimizer, 3 saves and 1 load. Findings: FSDP303.\n"), ran


def test_the_account_gives_the_round_of_a_loop_that_starts_at_0(script):
    skipping = loop("0").replace("    for _", "    if epoch <= saved['epoch']: continue\n    for _")
    assert "epoch: 3 (saved 2)" in script(EARLIER + ALL + skipping, ranks=1).output
    assert "epoch: 0 (saved 2)" in script(EARLIER + ALL + loop("0"), ranks=1).output


def test_the_account_names_an_unread_entry_with_a_number_but_not_another_ranks(script):
    body = """
import torch.distributed.checkpoint as dcp
dcp.save({"model": model.state_dict(), "ema2": net().state_dict(), "rng0": 1, "rng1": 2}, checkpoint_id="folder")
dcp.load({"model": model.state_dict(), "rng0": 0}, checkpoint_id="folder")
train(model, optimizer)
"""
    assert re.search(r"not read( by name)?: ema2\n", script(EARLIER + body, ranks=1).output)


def test_a_schedule_that_is_built_after_the_restore(script):
    late = """
scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 0.1)
scheduler.load_state_dict({**scheduler.state_dict(), "last_epoch": 3, "_last_lr": [0.0125]})
"""
    assert codes(script(EARLIER + "watch()\n" + WEIGHTS + OPTIMIZER + late + loop(), ranks=1)) == "FSDP304"


def test_a_level_on_the_logger_leaves_only_the_findings(script):
    ran = script(
        'import logging\nlogging.getLogger("fsdplint").setLevel("WARNING")\n' + EARLIER + ALL + loop(), ranks=1
    )
    assert "fsdplint" not in ran.output, ran


def test_a_shape_that_does_not_fit(script):
    ran = script(EARLIER + MISFIT, ranks=1, ok=False)
    assert ran.findings == [("FSDP312", ran.row())] and "CheckpointError" not in ran.output.split("main.py")[-1], ran


def test_a_resume_keeps_no_tensor_alive_and_leaves_nothing_in_later_steps(script):
    body = """
        import sys, weakref

        def main():
            saved = torch.load("last.pt")
            model.load_state_dict(saved["model"])
            optimizer.load_state_dict(saved["optimizer"])
            scheduler.load_state_dict(saved["scheduler"])
            tensor, first = weakref.ref(saved["model"]["0.weight"]), saved["epoch"] + 1
            for epoch in range(first, 12):
                seen = set()
                if epoch == 11:
                    sys.setprofile(lambda frame, *_: seen.add(frame.f_globals.get("__name__", "").partition(".")[0]))
                train(model, optimizer)
                scheduler.step()
                sys.setprofile(None)
                saved = None
                assert tensor() is None
            assert "fsdplint_runtime" not in seen

        main()
    """
    assert "epoch: 3 (saved 2)" in script(EARLIER + textwrap.dedent(body), ranks=1).output


def test_a_compiled_step_after_a_load_has_the_same_graphs(script):
    body = """
        def graphs():
            torch.compiler.reset()
            model, optimizer, _ = build()
            saved, found = torch.load("last.pt"), []
            model.load_state_dict(saved["model"])
            optimizer.load_state_dict(saved["optimizer"])
            count = lambda graph, _: found.append(len(graph.graph.nodes)) or graph
            update = torch.compile(lambda: optimizer.step(), backend=count)
            for epoch in range(saved["epoch"] + 1, 7):
                model(torch.ones(2, 4)).sum().backward()
                update()
            return found

        watched = graphs()
        watch().stop()
        assert graphs() == watched
    """
    assert not codes(script(EARLIER + textwrap.dedent(body), ranks=1))


def test_an_iterator_that_is_made_before_its_loader_is_restored(script, require):
    require("torchdata")
    ran = script(
        """
        from torchdata.stateful_dataloader import StatefulDataLoader
        watch(mode="raise")
        for early in (False, True):
            optimizer = torch.optim.AdamW((model := net()).parameters())
            loader, other = (StatefulDataLoader(range(9)) for _ in range(2))
            next(iter(other))
            batches = iter(loader)  # here
            loader.load_state_dict(other.state_dict())
            batches = batches if early else iter(loader)
            for _ in batches:
                train(model, optimizer)
            print("early", early, flush=True)
        """,
        ranks=1,
    )
    assert ran.findings == [("FSDP310", ran.row())], ran
    assert ran.output.index("early False") < ran.output.index("FSDP310"), ran
