"""The programs that prove the linter's rules get the same codes from `watch()`.

This runs one form of each rule. `python -m benchmarks.watch_recall` runs them all.
"""

import re

import pytest

from fsdplint_rules import catalogue
from tests import ranks
from tests.proofs.catalogue import proofs

# What docs/watch.md lists as out of sight, and forms that pass or fail by the timing of a race.
UNSEEN = {
    "async-save-race/latest-moved-early",
    "async-save-race/pruned-early",
    "checkpoint-not-atomic/single-file",
    "conflicting-settings/ram-efficient-without-sync",
    "excluded-but-sharded/exclude-wrap-modules",
    "rank-local-decision/own-file-test",
    "ranks-share-one-path/exists-then-create",
    "ranks-share-one-path/latest-link",
    "ranks-share-one-path/rotation-in-a-helper",
    "ranks-share-one-path/side-file",
    "read-before-barrier/load-after-save",
    "resume-position-wrong/iterator",
}
WATCHED = {rule.name: rule.code for rule in catalogue.rules() if "watch" in rule.runs}
FORMS = [proof for proof in proofs() if proof.rule in WATCHED and not proof.pinned and str(proof) not in UNSEEN]
CHOSEN = list({proof.rule: proof for proof in reversed(FORMS)}.values())[::-1]


def run(proof, files, folder, prelude):
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    prelude = f"from fsdplint.runtime import watch; {prelude}"
    options = {"ranks": proof.ranks, "nodes": proof.nodes, "family": proof.family, "config": proof.config}
    return ranks.run(folder, prelude=prelude, **options)


@pytest.mark.parametrize("proof", CHOSEN, ids=str)
def test_only_the_bad_program_gets_its_code(proof, tmp_path, require):
    require(proof.family)
    # Raising ends a hang without the wait for a timeout.
    bad = run(proof, proof.bad(), tmp_path / "bad", "watch(mode='raise')")
    assert re.search(rf"\.py:\d+: fsdplint {WATCHED[proof.rule]} ", bad.output), bad
    good = run(proof, proof.good(), tmp_path / "good", "watch()")
    assert good.ok and "fsdplint FSDP" not in good.output and "is now off" not in good.output, good


def test_a_read_that_comes_before_its_write(script):
    ran = script(
        """
        watch()
        dist.init_process_group("gloo")
        if rank == 0:
            while not os.path.exists("tried"):
                time.sleep(0.05)
            torch.save(net().state_dict(), "last.pt")
        try:
            torch.load("last.pt")  # here
        finally:
            open("tried", "w").close()
        dist.barrier()
        """,
        ok=False,
    )
    assert ran.findings == [("FSDP204", ran.row())], ran


def test_a_file_of_an_earlier_run_that_the_load_rejects(script):
    ran = script(
        """
        import argparse
        torch.save({"args": argparse.Namespace()}, "last.pt")
        watch()
        torch.load("last.pt")  # here
        """,
        ok=False,
        ranks=1,
    )
    assert ran.findings == [("FSDP108", ran.row())] and "argparse.Namespace" in ran.output, ran


def test_shards_under_a_name_that_might_hold_the_rank_and_a_layer_that_nothing_averages(script):
    ran = script("""
        watch()
        dist.init_process_group("gloo")
        sharded, inner = fsdp2(net()), net()
        if rank == 0:
            torch.save(sharded.state_dict(), "epoch0.pt")  # here
        model = fsdp1(inner, ignored_states=[inner[0]])
        train(model, torch.optim.SGD(model.parameters(), lr=0.1))
        dist.barrier()
    """)
    assert sorted(ran.findings) == [("FSDP105", ran.row()), ("FSDP404", ran.row("def fsdp1"))], ran


def test_training_the_original_of_a_wrapper_that_was_kept(script):
    ran = script(
        """
        import lightning
        watch()
        fabric = lightning.Fabric(accelerator="cpu", devices=2, strategy="ddp")
        fabric.launch()
        model = net()
        wrapped, optimizer = fabric.setup(model, torch.optim.SGD(model.parameters(), lr=0.1))  # here
        train(model, optimizer)
        fabric.barrier()
        """,
        family="lightning",
    )
    assert ran.findings == [("FSDP409", ran.row())], ran


@pytest.mark.parametrize(("kind", "codes"), [("torch.optim.Adam", ["FSDP302"]), ("Prepared", [])])
def test_a_load_into_an_optimizer_that_has_not_stepped(script, kind, codes):
    ran = script(
        f"""
        class Prepared(torch.optim.Adam):
            def state_dict(self):
                for parameter in [] if self.state else self.param_groups[0]["params"]:
                    zeros = {{name: torch.zeros_like(parameter) for name in ("exp_avg", "exp_avg_sq")}}
                    self.state[parameter] = {{"step": torch.tensor(0.0), **zeros}}
                return super().state_dict()

        watch()
        model = net()
        train(model, first := torch.optim.Adam(model.parameters()))
        dcp.save({{"optimizer": first}}, checkpoint_id="last")
        dcp.load({{"optimizer": {kind}(model.parameters())}}, checkpoint_id="last")
        """,
        ranks=1,
    )
    assert [code for code, _ in ran.findings] == codes, ran
