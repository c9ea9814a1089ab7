"""Causes in the job's own terms, on a trainer with two optimizers that take turns."""

import pytest

from tests.rehearsal.asking import kinds, opt_in, rehearse, write


def case(plant, kind, code, words, always=False):
    return pytest.param(plant, kind, code, words, id=plant, marks=() if always else opt_in)


@pytest.mark.parametrize(
    ("plant", "kind", "code", "words"),
    [
        case("for_generator", "optimizer", "FSDP308", "`for_generator` (Adam) starts afresh", always=True),
        case("critic", "weights", "FSDP308", "`critic.weight` is as at the start"),
        case("flag", "weights", "FSDP311", "where `generator.0.ready` is False, not True", always=True),
        case("half", "weights", "FSDP308", "rounded to float16"),
        case("average", "module", "FSDP308", "`average` is as at the start of training"),
        case("half-average", "module", "FSDP308", "`average` is not restored"),
        case("decay", "module", "FSDP308", "`average` is restored, but then updated otherwise"),
        case("eval", "module", "FSDP308", "`generator.training` is False, not True"),
        case("baseline", "weights", "FSDP308", "all recorded state is restored, yet step 4 gives other gradients"),
        case("noise-lost", "rng", "FSDP314", "the GPU generator is as at the start of training"),
        case("unseeded", "data", "FSDP314", "without a seed", always=True),
        case("manual", "weights", "FSDP309", "it loaded nothing"),
        case("text-order", "weights", "FSDP313", "out/step-9.pt, which sorts as text after the newer out/step-12.pt"),
        case("prune-first", "interrupted-save", "FSDP207", "it loaded nothing", always=True),
        case("two-files", "interrupted-save", "FSDP207", "`for_critic`"),
        case("unpicklable", "crash", "FSDP108", "fails in a save after step 3 with TypeError"),
    ],
)
def test_the_cause_is_named(tmp_path, plant, kind, code, words):
    report = rehearse(tmp_path, f"python single.py --plant {plant}")
    assert kinds(report) == [kind], report["faults"]
    assert report["faults"][0]["code"] == code
    assert words in report["faults"][0]["message"]


def test_a_job_that_differs_from_itself_has_no_verdict(tmp_path):
    report = rehearse(tmp_path, "python single.py --plant entropy")
    assert (report["verdict"], report["faults"]) == ("inconclusive", [])
    assert "two unbroken runs have other inputs at step 1" in report["obstacle"]["reason"]


@opt_in
def test_what_it_loses_all_the_same_is_a_fault(tmp_path):
    report = rehearse(tmp_path, "python single.py --plant entropy,for_critic")
    assert (report["verdict"], [fault["kind"] for fault in report["faults"]]) == ("faulty", ["optimizer"])


@opt_in
def test_neither_a_warm_up_nor_a_save_in_a_thread_is_a_fault(tmp_path):
    report = rehearse(tmp_path, "python single.py --plant thread,warm-up")
    assert kinds(report) == []
    assert report["resumes"][0] == {"checkpoint": "out/step-3.pt", "step": 3, "steps": 5, "interrupted": None}


def test_a_resume_that_compares_nothing_has_no_verdict(tmp_path):
    report = rehearse(tmp_path, "python single.py --steps 3")
    assert (report["verdict"], report["compared"]) == ("inconclusive", [])
    assert "saves only as it ends" in report["obstacle"]["reason"]


@opt_in
@pytest.mark.parametrize("epochs", [8, 1000])
def test_an_epoch_too_many_although_the_batches_go_on(tmp_path, epochs):
    source = f"""
        import os, torch

        torch.manual_seed(0)
        model = torch.nn.Linear(4, 1).cuda()
        optimizer, start = torch.optim.Adam(model.parameters()), 0
        if os.path.exists("last.pt"):
            weights, moments, generator, start = torch.load("last.pt")
            model.load_state_dict(weights), optimizer.load_state_dict(moments), torch.set_rng_state(generator)
        for epoch in range(start, {epochs}):
            for batch in torch.randn(4, 8, 4):
                optimizer.zero_grad(), model(batch.cuda()).square().mean().backward(), optimizer.step()
            torch.save((model.state_dict(), optimizer.state_dict(), torch.get_rng_state(), epoch), "last.tmp")
            os.replace("last.tmp", "last.pt")
    """
    write(tmp_path, "train.py", source)
    [fault] = rehearse(tmp_path, "python train.py")["faults"]
    assert fault["message"] in (
        "step 9 is in epoch 1, not 2",
        "the resumed run goes on after the unbroken run's 32 steps",
    )
